"""Counting files and folders of photos, and what is written for them."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from gtbuild.errors import GtbuildError, some_of
from gtbuild.files import atomic_path, output_path, write_atomically
from gtbuild.images import encode, list_images, load_photo
from gtbuild_models.counter import Counter, CrowdMap
from gtbuild_models.pictures import heat_map
from gtbuild_models.tables import write_csv

HEAT_MAP_SUFFIX, WEIGHT_MAP_SUFFIX, DENSITY_SUFFIX = ".heatmap.jpg", ".weights.jpg", ".density.npy"
SAME_PROPORTIONS = 0.02
HEAT_MAP_LONG_SIDE_PX = 2048
TABLES = {"csv": "counts.csv", "nwpu": "submission.txt"}


def find_photos(inputs: Sequence[Path]) -> dict[str, Path]:
    """The photos by their path below the inputs' common folder, so no two share a name."""
    paths = []
    for given in inputs:
        if given.is_dir():
            found = [
                p for p in list_images(given) if not p.name.endswith((HEAT_MAP_SUFFIX, WEIGHT_MAP_SUFFIX))
            ]
        else:
            found = [given] if given.exists() else []
        if not found:
            raise GtbuildError(f"{given}: no photo is there. Give image files, or folders that hold some.")
        paths += found
    common = os.path.commonpath([os.path.abspath(path if path.is_dir() else path.parent) for path in inputs])
    return {Path(os.path.relpath(path, common)).as_posix(): path for path in paths}


def read_mask(path: Path) -> np.ndarray:
    """True wherever a picture is not black. JPEG's ripples around an edge count as black."""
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
    check_proportions(path, crowd.shape_hw, mask)
    return crowd.within(mask)


def check_proportions(path: Path | str, shape_hw: tuple[int, int], mask: np.ndarray) -> None:
    (height, width), (mask_height, mask_width) = shape_hw, mask.shape
    if abs(width * mask_height / (height * mask_width) - 1) > SAME_PROPORTIONS:
        raise GtbuildError(
            f"{path}: has other proportions than the {mask_width} x {mask_height} mask. "
            "Give a mask drawn on this camera's picture."
        )


def write_maps(out: Path, name: str, path: Path, crowd: CrowdMap, density: bool) -> None:
    """The heat map, and if asked for the density at the photo's own size."""
    photo = load_photo(path, HEAT_MAP_LONG_SIDE_PX)
    picture = heat_map(photo.rgb, crowd.resized(photo.shape_hw), crowd.count)
    write_atomically(output_path(out, name + HEAT_MAP_SUFFIX), encode(picture), durable=False)
    if density:
        with atomic_path(output_path(out, name + DENSITY_SUFFIX)) as temporary, temporary.open("wb") as file:
            np.save(file, crowd.resized(photo.original_shape_hw))


def nwpu_ids(names: Sequence[str]) -> dict[str, str]:
    """NWPU-Crowd knows a photo by the number that is its file name."""
    ids = {name: Path(name).stem for name in names}
    holders = {number: name for name, number in ids.items()}
    if bad := [
        name for name, number in ids.items() if not re.fullmatch("[0-9]+", number) or holders[number] != name
    ]:
        raise GtbuildError(
            f"{some_of(bad)}: --format nwpu needs each photo named by its own number, such as 3610.jpg."
        )
    return ids


def write_counts(out: Path, counts: Mapping[str, float], table_format: str) -> None:
    path = output_path(out, TABLES[table_format])
    if table_format == "csv":
        write_csv(path, [{"name": name, "count": count} for name, count in counts.items()])
    else:
        lines = (f"{number} {counts[name]:.4f}\n" for name, number in nwpu_ids(list(counts)).items())
        write_atomically(path, "".join(lines).encode())
