"""What all label readers share: the size limit, decoding, and turning boxes into heads."""

import codecs
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gtbuild.errors import GtbuildError
from gtbuild.limits import MAX_LABEL_FILE_BYTES
from gtbuild.points import as_points


def check_size(path: str) -> None:
    if os.path.getsize(path) > MAX_LABEL_FILE_BYTES:
        raise GtbuildError(f"is over the limit of {MAX_LABEL_FILE_BYTES >> 20} MB for a label file; split it")


def check_unpacked_size(size_bytes: int) -> None:
    if size_bytes > MAX_LABEL_FILE_BYTES:
        raise GtbuildError(f"unpacks to over the limit of {MAX_LABEL_FILE_BYTES >> 20} MB for a label file")


def read_bytes(path: str) -> bytes:
    check_size(path)
    return Path(path).read_bytes()


def read_text(path: str) -> str:
    data = read_bytes(path)
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ["utf-16"] if is_utf16 else ["utf-8-sig", "cp1252"]:
        with suppress(UnicodeDecodeError):
            return data.decode(encoding)
    raise GtbuildError("is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")


def read_json(path: str) -> Any:
    return json.loads(read_bytes(path))


def box_sizes(sides_wh: ArrayLike) -> np.ndarray:
    """The side of the square with each box's area."""
    return np.sqrt(np.abs(as_points(sides_wh))).prod(axis=1)


def as_person_ids(values: ArrayLike) -> np.ndarray:
    ids = np.array(values, float).reshape(-1)
    if not ((np.abs(ids) < 2**53) & (ids == np.round(ids))).all():
        raise GtbuildError("person ids must be whole numbers of at most 15 digits")
    return ids.astype(np.int64)
