"""Small videos whose frames tell their own number."""

from fractions import Fraction

import av
import numpy as np

BITS = 10


def numbered_picture(number, shape_hw=(48, 80)):
    """Stripes that spell the number in binary, above noise that keeps the file from being tiny."""
    picture = np.random.default_rng(number).integers(0, 256, (*shape_hw, 3), np.uint8)
    bits = (number >> np.arange(BITS)) & 1
    picture[: shape_hw[0] // 2] = 255 * np.repeat(bits, shape_hw[1] // BITS)[:, None]
    return picture


def number_in(picture):
    height, width, _ = picture.shape
    stripes = picture[height // 4, width // BITS // 2 :: width // BITS, 1]
    return int((stripes > 127) @ (1 << np.arange(BITS)))


def write_video(path, frames, codec="mpeg4", ticks=None, first=0):
    """At 10 frames a second. `ticks` are the frames' times in tenths of a second."""
    path.parent.mkdir(parents=True, exist_ok=True)
    index_first = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    with av.open(str(path), "w", options=index_first) as container:
        pixel_format = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream = container.add_stream(codec, rate=10, height=48, width=80, pix_fmt=pixel_format)
        for number in range(frames):
            frame = av.VideoFrame.from_ndarray(numbered_picture(first + number), format="rgb24")
            frame.pts = number if ticks is None else ticks[number]
            frame.time_base = Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path
