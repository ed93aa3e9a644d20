"""What counting photos and videos shares: finding the inputs, the request, and the output folder."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.files import LEDGER_NAME, OutputFolder, natural_key, walk
from gtbuild.photo_files import is_photo
from gtbuild.video import is_video
from gtbuild_models.counter import Counter, CrowdMap
from gtbuild_models.single_view.regions import Regions

HEAT_MAP_SUFFIX = ".heatmap.jpg"
HEAD_PICTURE_SUFFIX = ".points.jpg"
WEIGHT_MAP_SUFFIX = ".weights.jpg"
PLOT_SUFFIX = ".counts.png"
OVERLAY_SUFFIX = ".overlay.mp4"
DENSITY_SUFFIX = ".density.npy"
WEIGHTS_SUFFIX = ".weights.npy"
TABLES = {"csv": "counts.csv", "nwpu": "submission.txt"}
PICTURE_LONG_SIDE_PX = 2048
# What `predict` draws is not counted in its turn, when the output folder is the input folder.
_DRAWN_SUFFIXES = (HEAT_MAP_SUFFIX, HEAD_PICTURE_SUFFIX, WEIGHT_MAP_SUFFIX, PLOT_SUFFIX, OVERLAY_SUFFIX)
# How each kind of file began in version 0.2, by the end of its name.
_EARLIER_BEGINNINGS: dict[tuple[str, ...], bytes] = {
    (HEAT_MAP_SUFFIX, WEIGHT_MAP_SUFFIX): rb"\xff\xd8\xff\xe0\x00\x10JFIF",
    (DENSITY_SUFFIX, WEIGHTS_SUFFIX): rb"\x93NUMPY",
    (TABLES["csv"],): rb"name,count\S*\r\n(.+?),[\d.]+[\r,]",
    (TABLES["nwpu"],): rb"\d+ \d+\.\d{4}\n",
}


class Inputs(NamedTuple):
    """Files by their path below the inputs' common folder, so that no two share a name."""

    photos: dict[str, Path]
    videos: dict[str, Path]
    left_out_videos: list[Path]


@dataclass(frozen=True)
class Request:
    """What to count with, where in the picture, and what to write. The defaults write the least."""

    counter: Counter
    run_name: str
    regions: Regions
    show: Callable[[str, Sequence[float]], None]  # Gets each picture's name, count and counts by zone.
    table_format: str = "csv"
    with_density: bool = False
    with_points: bool = False
    with_overlay: bool = False
    every_s: float | None = None  # Between the frames that are counted. None counts all.


def find_inputs(inputs: Sequence[Path], with_all_videos: bool = False, masks: Iterable[Path] = ()) -> Inputs:
    """The photos and videos among files and folders. `masks` that lie in those folders are no photos.

    Phones keep a short clip beside each photo, so the videos in a folder that has photos are left out,
    unless `with_all_videos`. Photos that cannot be read, such as HEIC, stay: counting them fails by name.
    """
    mask_paths = set(map(os.path.abspath, masks))
    paths = []
    left_out = []
    for given in inputs:
        found = [given] if given.is_file() else []
        if given.is_dir():
            found = [path for path in _files_to_count(given) if os.path.abspath(path) not in mask_paths]
            photos = [path for path in found if is_photo(path.name)]
            if photos and not with_all_videos:
                left_out += [path for path in found if is_video(path.name)]
                found = photos
        if not found:
            raise GtbuildError(
                f"{given}: no photo is there, and no video. Give such files, or folders that hold some."
            )
        paths += found
    common = os.path.commonpath([os.path.abspath(path if path.is_dir() else path.parent) for path in inputs])
    named = {Path(os.path.relpath(path, common)).as_posix(): path for path in paths}
    return Inputs(
        photos={name: path for name, path in named.items() if not is_video(name)},
        videos={name: path for name, path in named.items() if is_video(name)},
        left_out_videos=[path for path in left_out if path not in named.values()],
    )


def _files_to_count(folder: Path) -> list[Path]:
    names = sorted((os.path.relpath(path, folder) for path in walk(folder)), key=natural_key)
    names = [name for name in names if not name.endswith(_DRAWN_SUFFIXES)]
    return [folder / name for name in names if is_photo(name) or is_video(name)]


def open_output(folder: Path, inputs: Iterable[Path], names: Iterable[str]) -> OutputFolder:
    """The folder for these files. It is refused if one of them would replace a file of the user's."""
    # Version 0.2 kept no list of its files. Its folders are known by their heat maps.
    is_earlier_output = not (folder / LEDGER_NAME).exists() and any(folder.rglob(f"*{HEAT_MAP_SUFFIX}"))
    out = OutputFolder(folder, inputs, lambda path: is_earlier_output and _looks_like_output(path))
    out.check(names)
    return out


def _looks_like_output(path: Path) -> bool:
    for endings, beginning in _EARLIER_BEGINNINGS.items():
        if path.name.endswith(endings):
            return re.match(beginning, path.read_bytes()) is not None
    return False


def heads_per_pixel(crowd: CrowdMap, original_hw: tuple[int, int]) -> np.ndarray:
    """A map with about as many cells as the network's, in heads per pixel of the original picture."""
    return crowd.resized(crowd.cells.shape) * (crowd.cells.size / (original_hw[0] * original_hw[1]))
