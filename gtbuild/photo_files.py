"""Which files are photos, by their names. Nothing here opens a file or imports an image library."""

PHOTO_SUFFIXES = ("jpg", "jpeg", "jpe", "jfif", "mpo", "png", "bmp", "tif", "tiff", "webp", "avif")

# Photos that cameras and phones write, and that gtbuild cannot decode.
_PHONE_SUFFIXES = ("heic", "heif", "hif", "jxl")
_CAMERA_RAW_SUFFIXES = ("dng", "cr2", "cr3", "nef", "nrw", "arw", "raf", "orf", "rw2", "pef", "srw")
_OTHER_SUFFIXES = ("gif", "jp2", "ppm", "pgm", "psd", "exr", "tga")
UNREADABLE_SUFFIXES = _PHONE_SUFFIXES + _CAMERA_RAW_SUFFIXES + _OTHER_SUFFIXES


def _suffix(path: str) -> str:
    _, dot, suffix = path.rpartition(".")
    return suffix.lower() if dot else ""


def is_readable_photo(path: str) -> bool:
    """Whether the name is that of a photo in a format that gtbuild decodes."""
    return _suffix(path) in PHOTO_SUFFIXES


def is_photo(path: str) -> bool:
    """Whether the name is that of a photo in any format. Opening a HEIC or RAW photo fails and names it."""
    suffix = _suffix(path)
    return suffix in PHOTO_SUFFIXES or suffix in UNREADABLE_SUFFIXES


def without_converted(paths: list[str]) -> list[str]:
    """Leave out each unreadable photo that has a readable one of the same name beside it."""
    unreadable = {path for path in paths if _suffix(path) in UNREADABLE_SUFFIXES}
    if not unreadable:
        return paths
    readable_stems = {path.rpartition(".")[0] for path in paths if is_readable_photo(path)}
    return [path for path in paths if path not in unreadable or path.rpartition(".")[0] not in readable_stems]
