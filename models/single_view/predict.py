"""Counting files and folders of photos, and what is written for them."""

import io
import os
import re
from collections import Counter as Tally
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from gtbuild.errors import GtbuildError, some_of
from gtbuild.files import LEDGER_NAME, OutputFolder, natural_key, walk
from gtbuild.images import encode, load_photo
from gtbuild.photo_files import is_photo
from gtbuild_models.counter import Counter, CrowdMap
from gtbuild_models.engine.reporting import csv_bytes
from gtbuild_models.pictures import heat_map

HEAT_MAP_SUFFIX = ".heatmap.jpg"
WEIGHT_MAP_SUFFIX = ".weights.jpg"
DENSITY_SUFFIX = ".density.npy"
WEIGHTS_SUFFIX = ".weights.npy"
TABLES = {"csv": "counts.csv", "nwpu": "submission.txt"}
ASPECT_RATIO_TOLERANCE = 0.02
HEAT_MAP_LONG_SIDE_PX = 2048


def find_photos(inputs: Sequence[Path]) -> dict[str, Path]:
    """The photos by their path below the inputs' common folder, so that no two share a name.

    Photos in formats that cannot be read, such as HEIC, are among them: counting them fails by name.
    """
    paths = []
    for given in inputs:
        found = [given] if given.is_file() else []
        if given.is_dir():
            names = sorted((os.path.relpath(path, given) for path in walk(given)), key=natural_key)
            drawn = (HEAT_MAP_SUFFIX, WEIGHT_MAP_SUFFIX)
            found = [given / name for name in names if is_photo(name) and not name.endswith(drawn)]
        if not found:
            raise GtbuildError(f"{given}: no photo is there. Give image files, or folders that hold some.")
        paths += found
    common = os.path.commonpath([os.path.abspath(path if path.is_dir() else path.parent) for path in inputs])
    return {Path(os.path.relpath(path, common)).as_posix(): path for path in paths}


def read_mask(path: Path) -> np.ndarray:
    """(H, W) bool: true wherever a picture is not black. JPEG's ripples around an edge count as black."""
    brightness = load_photo(path).rgb.max(axis=2)
    with Image.open(path) as picture:
        if picture.has_transparency_data and np.array(picture.convert("RGBA"))[..., 3].min() < 128:
            raise GtbuildError(f"{path}: is partly transparent. Paint the region white, on opaque black.")
    if not brightness.any():
        raise GtbuildError(f"{path}: is all black, so nobody would be counted. Paint the region white.")
    return brightness > brightness.max() // 2


def count_photo(counter: Counter, path: Path, mask: np.ndarray | None) -> CrowdMap:
    crowd = counter.predict(path)
    if mask is None:
        return crowd
    check_mask_fits(path, crowd.shape_hw, mask)
    return crowd.within(mask)


def same_proportions(shape_hw: Sequence[int], other_hw: Sequence[int]) -> bool:
    return abs(shape_hw[1] * other_hw[0] / (shape_hw[0] * other_hw[1]) - 1) <= ASPECT_RATIO_TOLERANCE


def check_mask_fits(path: Path | str, shape_hw: tuple[int, int], mask: np.ndarray) -> None:
    if not same_proportions(shape_hw, mask.shape):
        raise GtbuildError(
            f"{path}: has other proportions than the {mask.shape[1]} x {mask.shape[0]} mask. "
            "Give a mask drawn on this camera's picture."
        )


def open_output(folder: Path, inputs: Iterable[Path], names: Iterable[str]) -> OutputFolder:
    """The folder for these files. It is refused if one of them would replace a file of the user's."""
    # Version 0.2 kept no list of its files. Its folders are known by their heat maps.
    has_heat_maps = any(folder.rglob(f"*{HEAT_MAP_SUFFIX}"))
    has_table = any((folder / table).exists() for table in TABLES.values())
    is_earlier_output = has_heat_maps and has_table and not (folder / LEDGER_NAME).exists()
    out = OutputFolder(folder, inputs, lambda path: is_earlier_output and _looks_like_output(path))
    out.check(names)
    return out


def _looks_like_output(path: Path) -> bool:
    """Whether a file is a map, or a table that begins exactly as ours do."""
    if path.name not in TABLES.values():
        return True
    return bool(re.match(rb"name,count\S*\r\n.+?,\d+\.\d{2,}[\r,]|\d+ \d+\.\d{4}\n", path.read_bytes()))


def map_suffixes(with_density: bool) -> list[str]:
    return [HEAT_MAP_SUFFIX, DENSITY_SUFFIX] if with_density else [HEAT_MAP_SUFFIX]


def map_file(path: Path, crowd: CrowdMap, suffix: str) -> bytes:
    """The photo's heat map, or its density at the photo's own size."""
    photo = load_photo(path, HEAT_MAP_LONG_SIDE_PX)
    if suffix == DENSITY_SUFFIX:
        return npy_bytes(crowd.resized(photo.original_shape_hw))
    return encode(heat_map(photo.rgb, crowd.resized(photo.shape_hw), crowd.count))


def npy_bytes(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def check_nwpu_names(names: Sequence[str]) -> None:
    """NWPU-Crowd knows a photo by the number that is its file name."""
    uses = Tally(Path(name).stem for name in names)
    bad = [name for name in names if not re.fullmatch("[0-9]+", Path(name).stem) or uses[Path(name).stem] > 1]
    if bad:
        raise GtbuildError(
            f"{some_of(bad)}: --format nwpu needs each photo named by its own number, such as 3610.jpg."
        )


def counts_file(counts: Mapping[str, float], table_format: str) -> bytes:
    if table_format == "csv":
        return csv_bytes([{"name": name, "count": count} for name, count in counts.items()])
    return "".join(f"{Path(name).stem} {count:.4f}\n" for name, count in counts.items()).encode()
