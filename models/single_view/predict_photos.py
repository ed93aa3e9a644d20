"""Counting photos, and the files that are written for them."""

import re
from collections import Counter as Tally
from collections.abc import Mapping, Sequence
from pathlib import Path

from gtbuild.errors import GtbuildError, some_of
from gtbuild.files import OutputFolder, spreadsheet_text
from gtbuild.images import encode, load_photo, read_shape
from gtbuild.npy import npy_bytes
from gtbuild_models.counter import CrowdMap
from gtbuild_models.engine.reporting import csv_bytes
from gtbuild_models.pictures import head_picture, heat_map
from gtbuild_models.single_view import pre_labels
from gtbuild_models.single_view.predict import (
    DENSITY_SUFFIX,
    HEAD_PICTURE_SUFFIX,
    HEAT_MAP_SUFFIX,
    PICTURE_LONG_SIDE_PX,
    TABLES,
    Request,
    heads_per_pixel,
)


def check_photo_names(names: Sequence[str], request: Request) -> None:
    """Refuse, before any work, the names that a file to be written could not hold."""
    if request.table_format == "nwpu":
        _check_nwpu_names(names)
    if request.with_points:
        pre_labels.check_names(names)


def photo_outputs(names: Sequence[str], request: Request) -> list[str]:
    """The files that `count_photos` writes."""
    if not names:
        return []
    tables = [TABLES[request.table_format]]
    suffixes = [HEAT_MAP_SUFFIX]
    if request.with_density:
        suffixes.append(DENSITY_SUFFIX)
    if request.with_points:
        suffixes.append(HEAD_PICTURE_SUFFIX)
        tables += [pre_labels.TABLE, pre_labels.CVAT_FILE]
    return tables + [name + suffix for name in names for suffix in suffixes]


def count_photos(photos: Mapping[str, Path], request: Request, out: OutputFolder | None) -> list[str]:
    """Count each photo that can be counted. Returns why the others could not."""
    counts = {}
    labels = {}
    failures = []
    for name, path in photos.items():
        try:
            crowd, zone_counts = request.regions.apply(path, request.counter.predict(path))
        except GtbuildError as error:
            failures.append(str(error))
            continue
        counts[name] = {"count": crowd.count, **zone_counts}
        request.show(name, list(counts[name].values()))
        if out:
            _write_maps(name, path, crowd, request, out)
        if request.with_points:
            shape_hw = read_shape(path)
            labels[name] = pre_labels.PhotoHeads(shape_hw, crowd.heads(shape_hw))
    if out and counts:
        out.write(TABLES[request.table_format], _counts_file(counts, request.table_format))
    if out and labels:
        out.write(pre_labels.TABLE, pre_labels.table_file(labels))
        out.write(pre_labels.CVAT_FILE, pre_labels.cvat_file(labels, list(photos)))
    return failures


def _write_maps(name: str, path: Path, crowd: CrowdMap, request: Request, out: OutputFolder) -> None:
    photo = load_photo(path, PICTURE_LONG_SIDE_PX)
    density = heads_per_pixel(crowd, photo.original_shape_hw)
    out.write(name + HEAT_MAP_SUFFIX, encode(heat_map(photo.rgb, density, crowd.count)))
    if request.with_density:
        out.write(name + DENSITY_SUFFIX, npy_bytes(crowd.resized(photo.original_shape_hw)))
    if request.with_points:
        heads = crowd.heads(photo.shape_hw)
        out.write(name + HEAD_PICTURE_SUFFIX, encode(head_picture(photo.rgb, heads.points_xy, heads.sizes)))


def _check_nwpu_names(names: Sequence[str]) -> None:
    """NWPU-Crowd knows a photo by the number that is its file name."""
    uses = Tally(Path(name).stem for name in names)
    bad = [name for name in names if not re.fullmatch("[0-9]+", Path(name).stem) or uses[Path(name).stem] > 1]
    if bad:
        raise GtbuildError(
            f"{some_of(bad)}: --format nwpu needs each photo named by its own number, such as 3610.jpg."
        )


def _counts_file(counts: Mapping[str, Mapping[str, float]], table_format: str) -> bytes:
    """`counts` holds, for each photo, its `count` and that of each zone."""
    if table_format == "nwpu":
        return "".join(f"{Path(name).stem} {row['count']:.4f}\n" for name, row in counts.items()).encode()
    rows = []
    for name, row in counts.items():
        # A zone's name is the user's text, and must not become a formula in a spreadsheet.
        cells = {spreadsheet_text(column): count for column, count in row.items()}
        rows.append({"name": name, **cells})
    return csv_bytes(rows)
