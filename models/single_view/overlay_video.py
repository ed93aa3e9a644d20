"""A video of heat maps or found heads, as H.264 in MP4, which browsers and players show."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from gtbuild.images import resize, working_shape
from gtbuild.video import VideoFrame
from gtbuild_models.counter import CrowdMap
from gtbuild_models.pictures import full_colour_heads, head_picture, heat_map
from gtbuild_models.single_view.predict import PICTURE_LONG_SIDE_PX, heads_per_pixel

_TICKS_PER_SECOND = 1000
# Without B-frames, frames are stored in the order of display, so each one keeps its own duration.
_ENCODER_OPTIONS = {"preset": "veryfast", "bf": "0"}


class OverlayVideo:
    """Each frame shows at its time in the original video. The last one stays for `frame_s` seconds."""

    def __init__(self, path: Path, frame_s: float, draws_heads: bool) -> None:
        self._container = av.open(f"file:{path}", "w", format="mp4")
        rate = Fraction(_TICKS_PER_SECOND, max(round(frame_s * _TICKS_PER_SECOND), 1))
        self._stream = self._container.add_stream("libx264", rate, _ENCODER_OPTIONS)
        self._encoder = self._stream.codec_context
        self._encoder.pix_fmt = "yuv420p"
        self._encoder.time_base = Fraction(1, _TICKS_PER_SECOND)
        self._draws_heads = draws_heads
        self._last_tick = -1
        self._full_heads = 0.0

    def add(self, frame: VideoFrame, crowd: CrowdMap) -> None:
        if self._last_tick < 0:
            height, width = working_shape(frame.rgb.shape[:2], PICTURE_LONG_SIDE_PX)
            self._encoder.height = height + height % 2  # Colour is stored for blocks of 2 x 2 pixels.
            self._encoder.width = width + width % 2
        picture = av.VideoFrame.from_ndarray(self._draw(frame.rgb, crowd), format="rgb24")
        # MP4 needs rising times, which a recording that was joined from parts may not have.
        self._last_tick = max(round(frame.time_s * _TICKS_PER_SECOND), self._last_tick + 1)
        picture.pts = self._last_tick
        picture.time_base = Fraction(1, _TICKS_PER_SECOND)
        self._container.mux(self._stream.encode(picture))

    def _draw(self, original: np.ndarray, crowd: CrowdMap) -> np.ndarray:
        shape_hw = (self._encoder.height, self._encoder.width)
        rgb = resize(original, shape_hw)
        if self._draws_heads:
            heads = crowd.heads(shape_hw)
            return head_picture(rgb, heads.points_xy, heads.sizes)
        density = heads_per_pixel(crowd, original.shape[:2])
        # The scale only grows, so that the colours do not flicker.
        self._full_heads = max(self._full_heads, full_colour_heads(density))
        return heat_map(rgb, density, crowd.count, self._full_heads)

    def close(self) -> None:
        with self._container:
            self._container.mux(self._stream.encode(None))
