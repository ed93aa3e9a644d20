"""Photos as upright 8-bit RGB at their working size."""

import io
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image

from gtbuild.errors import GtbuildError, blaming
from gtbuild.files import natural_key, walk
from gtbuild.limits import MAX_JPEG_SIDE, MAX_PIXELS
from gtbuild.photo_files import is_photo, without_converted

JPEG_QUALITY = 95
FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "AVIF")
_SMALL_BIT_DEPTHS = (8, 10, 12)  # Of cameras that write 16-bit files. Read as 16 bits, these look black.
_WHITE_IN_14_BITS = range(2**14 - 2**8, 2**14)
# EXIF orientation: (swap the axes, then mirror x, then mirror y) turns the stored picture upright.
_UPRIGHT = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}
_SIZE_GUARD_LOCK = threading.RLock()


@dataclass
class Photo:
    """An encoded picture whose header has been read. Pixels are decoded on first use."""

    name: str
    original_bytes: bytes
    orientation: int
    original_shape_hw: tuple[int, int]  # Upright.
    shape_hw: tuple[int, int]  # The working size.

    @property
    def stored_shape_hw(self) -> tuple[int, int]:
        """The shape before the EXIF orientation is applied."""
        return _turned(self.original_shape_hw, self.orientation)

    @cached_property
    def rgb(self) -> np.ndarray:
        return self._decode(self.shape_hw, "RGB")

    @property
    def is_decoded(self) -> bool:
        return "rgb" in vars(self)

    def forget_pixels(self) -> None:
        """Free their memory. They are decoded again if needed."""
        vars(self).pop("rgb", None)

    def grey_thumbnail(self, side: int) -> np.ndarray:
        """A square thumbnail. Without decoded pixels at hand, it takes the cheapest pass over the file."""
        if not self.is_decoded and self.shape_hw == self.original_shape_hw:
            return self._decode((side, side), "L")
        return resize(cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY), (side, side))

    def encoded(self) -> bytes:
        """The original file when it has the working size, else a JPEG of the resized picture."""
        return self.original_bytes if self.shape_hw == self.original_shape_hw else self._new_jpeg()

    def rgb_as_stored(self) -> np.ndarray:
        """The pixels that a shard would give back, which for a resized photo have been through JPEG."""
        return open_photo(self.encoded(), self.name).rgb

    def plain_jpeg(self) -> bytes:
        """A JPEG that looks the same in any reader, whether or not it knows EXIF orientations and CMYK."""
        with blaming(self.name, "an image"), _open(io.BytesIO(self.original_bytes)) as image:
            plain = image.format == "JPEG" and image.mode in ("RGB", "L") and self.orientation == 1
        return self.encoded() if plain else self._new_jpeg()

    def upright_points(self, stored_xy: np.ndarray) -> np.ndarray:
        """Carry points from the picture as stored to the upright one, at the original size."""
        swap, *mirror_xy = _UPRIGHT[self.orientation]
        points = stored_xy[:, ::-1] if swap else stored_xy
        return np.where(mirror_xy, self.original_shape_hw[::-1] - points, points)

    def _new_jpeg(self) -> bytes:
        if max(self.shape_hw) > MAX_JPEG_SIDE:  # OpenCV would return nothing, and raise nothing.
            raise GtbuildError(
                f"{self.name}: a side of {max(self.shape_hw):,} px is over JPEG's limit of "
                f"{MAX_JPEG_SIDE:,}; build with a lower --max-long-side"
            )
        return encode(self.rgb)

    def _decode(self, shape_hw: tuple[int, int], mode: str) -> np.ndarray:
        with blaming(self.name, "an image"), _open(io.BytesIO(self.original_bytes)) as image:
            if image.format == "TIFF":  # Pillow turns these upright itself.
                return resize(_pixels(image, mode, self.original_bytes), shape_hw)
            height, width = _turned(shape_hw, self.orientation)
            reduced = image.draft(mode, (width, height))
            extent_hw = (reduced[1][3], reduced[1][2]) if reduced else None
            pixels = resize(_pixels(image, mode, self.original_bytes), (height, width), extent_hw)
        swap, mirror_x, mirror_y = _UPRIGHT[self.orientation]
        if swap:
            pixels = cv2.transpose(pixels)
        if mirror_x:
            pixels = pixels[:, ::-1]
        if mirror_y:
            pixels = pixels[::-1]
        return np.ascontiguousarray(pixels)


def open_photo(data: bytes, name: str) -> Photo:
    """Read the header of an encoded picture. `name` is for messages."""
    with blaming(name, "an image"):
        orientation, shape_hw = _read_header(io.BytesIO(data))
    return Photo(name, data, orientation, shape_hw, shape_hw)


def read_shape(path: Path | str) -> tuple[int, int]:
    """The upright height and width of a photo, from its header alone."""
    with blaming(path, "an image"), open(path, "rb") as file:
        return _read_header(file)[1]


def read_time(path: Path | str) -> str:
    """When a photo was taken, as its EXIF states it: `2024:05:01 10:00:00`. Empty if it does not."""
    with blaming(path, "an image"), open(path, "rb") as file, _open(file) as image:
        details = Image.Image.getexif(image).get_ifd(ExifTags.IFD.Exif)
        return str(details.get(ExifTags.Base.DateTimeOriginal, ""))


def _read_header(file: BinaryIO) -> tuple[int, tuple[int, int]]:
    """The EXIF orientation, and the upright shape."""
    with _open(file) as image:
        if image.width * image.height > MAX_PIXELS:
            raise GtbuildError(
                f"{image.width:,} x {image.height:,} is over the limit of {MAX_PIXELS:,} pixels; shrink it"
            )
        if image.format != "TIFF":  # Browsers and OpenCV ignore an orientation in XMP; Pillow would not.
            image.info = {key: value for key, value in image.info.items() if not str(key).endswith("xmp")}
        # The base class reads the header only; PNG's own method decodes the whole picture first.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
        if orientation not in _UPRIGHT:
            orientation = 1
        shape_hw = (image.height, image.width)
        return orientation, shape_hw if image.format == "TIFF" else _turned(shape_hw, orientation)


def load_photo(
    path: Path | str, max_long_side: int | None = None, short_side: Sequence[int] | None = None
) -> Photo:
    """Open a photo with its long side capped, or with its short side kept within (least, most)."""
    with blaming(path, "an image"):
        photo = open_photo(Path(path).read_bytes(), str(path))
    photo.shape_hw = working_shape(photo.shape_hw, max_long_side, short_side)
    if photo.shape_hw[0] * photo.shape_hw[1] > MAX_PIXELS:
        raise GtbuildError(f"{path}: would grow past the limit of {MAX_PIXELS:,} pixels; lower --short-side")
    return photo


def working_shape(
    shape_hw: tuple[int, int], max_long_side: int | None = None, short_side: Sequence[int] | None = None
) -> tuple[int, int]:
    """The shape that `load_photo` gives a photo."""
    short, long = sorted(shape_hw)
    factor = 1.0
    if short_side:
        least, most = short_side
        factor = min(max(short, least), most) / short
    if max_long_side:
        factor = min(factor, max_long_side / long)
    height, width = shape_hw
    return max(round(height * factor), 1), max(round(width * factor), 1)


def list_images(folder: Path) -> list[Path]:
    """The photos below a folder, in natural order. Those that cannot be read are among them, to be named."""
    top = Path(folder).resolve()
    paths = sorted(without_converted(list(filter(is_photo, walk(top)))), key=natural_key)
    return [Path(folder) / Path(path).relative_to(top) for path in paths]


def encode(rgb: np.ndarray, suffix: str = ".jpg", quality: int = JPEG_QUALITY) -> bytes:
    """An (H, W, 3) uint8 picture as the bytes of a file with this suffix."""
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else []
    return cv2.imencode(suffix, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), options)[1].tobytes()


@contextmanager
def _open(file: BinaryIO) -> Iterator[Image.Image]:
    with ExitStack() as stack:
        try:
            try:
                image = Image.open(file, formats=FORMATS)
            except Image.DecompressionBombError:
                stack.enter_context(_without_size_guard())
                image = Image.open(file, formats=FORMATS)
        except Image.UnidentifiedImageError:
            raise GtbuildError(
                f"is damaged, or none of {', '.join(FORMATS)}. Convert a HEIC, RAW or other photo to JPEG; "
                "replace a damaged one"
            ) from None
        yield stack.enter_context(image)


@contextmanager
def _without_size_guard() -> Iterator[None]:
    """Pillow refuses 179 megapixels, which is below our own limit, and has no setting for one file alone."""
    with _SIZE_GUARD_LOCK:
        guard = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = guard


def _turned(shape_hw: tuple[int, int], orientation: int) -> tuple[int, int]:
    return (shape_hw[1], shape_hw[0]) if _UPRIGHT[orientation][0] else shape_hw


def _pixels(image: Image.Image, mode: str, data: bytes) -> np.ndarray:
    """Decode to 8 bits in Pillow's mode "RGB" or "L"."""
    if image.format == "JPEG" and image.mode in ("RGB", "L"):
        # The same pixels as Pillow's, in half the time. It refuses any blemish, and Pillow then judges that.
        with suppress(ValueError):
            return _jpeg_pixels(data, mode, (image.height, image.width))
    if image.mode == "F":
        raise GtbuildError("holds floating-point pixels of unknown range; save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # Pillow would clip deep grey to white.
        image = Image.fromarray(_to_8_bits(np.asarray(image)))
    elif image.mode in ("RGB", "RGBA") and any(";16" in str(tile[3]) for tile in getattr(image, "tile", ())):
        # Of deep colour, Pillow keeps the top 8 of 16 bits, which are nearly empty for a 12-bit camera.
        bgr = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
        if bgr is not None and bgr.dtype == np.uint16 and bgr.shape[:2] == (image.height, image.width):
            image = Image.fromarray(_to_8_bits(bgr[..., 2::-1]))
    return np.array(image if image.mode == mode else image.convert(mode))


def _jpeg_pixels(data: bytes, mode: str, shape_hw: tuple[int, int]) -> np.ndarray:
    """`shape_hw` is the picture's, or the half, quarter or eighth of it that Pillow's `draft` chose."""
    height, width = shape_hw
    if mode == "L":
        return simplejpeg.decode_jpeg(data, "GRAY", min_height=height, min_width=width)[..., 0]
    return simplejpeg.decode_jpeg(data, "RGB", min_height=height, min_width=width)


def _to_8_bits(pixels: np.ndarray) -> np.ndarray:
    """All 16 bits count, so a dark photo stays dark, unless the values show that the camera has fewer."""
    pixels = np.clip(pixels, 0, 2**16 - 1)
    brightest = int(pixels.max())
    was_widened = not (pixels % 257).any() or not (pixels % 256).any()  # By a program, to fill 16 bits.
    if was_widened:
        depth = 16
    elif brightest in _WHITE_IN_14_BITS:
        depth = 14
    else:
        depth = next((depth for depth in _SMALL_BIT_DEPTHS if brightest < 2**depth), 16)
    return (pixels >> (depth - 8)).astype(np.uint8)


def resize(
    pixels: np.ndarray, shape_hw: tuple[int, int], extent_hw: tuple[float, float] | None = None
) -> np.ndarray:
    """Resize. `extent_hw` is the part that is picture: reduced JPEGs are padded to whole pixels."""
    extent_hw = extent_hw or (pixels.shape[0], pixels.shape[1])
    if extent_hw == shape_hw:
        return pixels
    fy = shape_hw[0] / extent_hw[0]
    fx = shape_hw[1] / extent_hw[1]
    method = cv2.INTER_AREA if max(fx, fy) <= 1 else cv2.INTER_CUBIC
    return cv2.resize(pixels, None, fx=fx, fy=fy, interpolation=method)[: shape_hw[0], : shape_hw[1]]
