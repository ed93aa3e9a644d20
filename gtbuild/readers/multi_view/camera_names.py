"""Telling by its name which camera a mask, a video or a folder belongs to."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence

_MASK_WORDS = ("mask", "roi")


def name_words(name: str) -> str:
    """`Cam_01_mask` and `cam1` are one name."""
    words = re.findall(r"\d+|[^\W\d_]+", unicodedata.normalize("NFKC", name).casefold())
    return " ".join(str(int(word)) if word.isdecimal() else word for word in words if word not in _MASK_WORDS)


def name_number(name: str) -> str:
    """`view1` and `cam1` are one name."""
    numbers = [word for word in name_words(name).split() if word.isdecimal()]
    return numbers[0] if len(numbers) == 1 else name_words(name)


def match_cameras(cameras: Sequence[str], names_of: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """For each camera, the keys of `names_of` that have its name. Cameras without any are left out.

    One rule serves all cameras: the strictest of those that fit the most.
    """
    matches = []
    for fits in _RULES:
        match = {
            camera: [key for key, names in names_of.items() if any(fits(camera, name) for name in names)]
            for camera in cameras
        }
        taken = [key for keys in match.values() for key in keys]
        if len(set(taken)) == len(taken):
            matches.append({camera: keys for camera, keys in match.items() if keys})
    return max(matches, key=len, default={})


def _has_its_words(camera: str, name: str) -> bool:
    return name_words(camera) == name_words(name)


def _has_its_number(camera: str, name: str) -> bool:
    return name_number(camera) == name_number(name)


def _contains_its_words(camera: str, name: str) -> bool:
    """`cam1_2024-05-17` is of camera `cam1`. A bare number could be any part of that date."""
    return not name_words(camera).isdecimal() and f" {name_words(camera)} " in f" {name_words(name)} "


_RULES: tuple[Callable[[str, str], bool], ...] = (_has_its_words, _has_its_number, _contains_its_words)
