"""Planning the export of single photos: each one's split, name and size, and what to tell the user."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from gtbuild.errors import GtbuildError, some_of
from gtbuild.reports.export.counting import BayesianLayout, CsrnetLayout, DmCountLayout, P2pnetLayout
from gtbuild.reports.export.counts import CountRow, count_remarks, count_tables
from gtbuild.reports.export.detection import CocoLayout, MasksLayout, YoloLayout
from gtbuild.reports.export.layout import ExportedPhoto, PhotoLayout, shape_for_crop
from gtbuild.reports.export.names import unique_stems
from gtbuild.reports.export.request import ExportOptions, ExportPlan
from gtbuild.shards.reader import Shards
from gtbuild.shards.samples import Sample
from gtbuild.shards.splits import LEFT_OUT, assign_roles, folds_of

LAYOUTS: dict[str, type[PhotoLayout]] = {
    "csrnet": CsrnetLayout,
    "points": DmCountLayout,
    "bayesian": BayesianLayout,
    "p2pnet": P2pnetLayout,
    "coco": CocoLayout,
    "yolo": YoloLayout,
    "masks": MasksLayout,
}
_EMPTY = "empty"  # The role of a training photo without heads, where the consumer stops at one.


def plan_photos(shards: Shards, options: ExportOptions) -> ExportPlan:
    layout = LAYOUTS[options.format](options, shards.settings["scale"])
    _check_options(shards, layout)
    val_share = layout.val_share if options.val_share is None else options.val_share
    crop_size = layout.crop_size if options.crop_size is None else options.crop_size

    samples = list(shards)
    roles = assign_roles(shards, val_share, options.fold, options.official_split)
    for index, sample in enumerate(samples):
        if roles[index] == "train" and sample.count == 0 and not layout.trains_on_empty_photos:
            roles[index] = _EMPTY
    stems = unique_stems([sample.name for sample in samples], roles, layout.stem)
    photos = [
        ExportedPhoto(sample, role, stem, layout, shape_for_crop(sample, crop_size))
        for sample, role, stem in zip(samples, roles, stems, strict=True)
        if role not in (LEFT_OUT, _EMPTY)
    ]

    chosen = [photo for photo in photos if photo.split in options.splits]
    remarks = [
        *_split_remarks(samples, roles, options),
        *_photo_remarks(chosen, layout, crop_size),
        *count_remarks(_count_rows(chosen)),
    ]
    return ExportPlan(photos, "images", partial(_lists, layout, photos), layout.needs_annotations, remarks)


def _check_options(shards: Shards, layout: PhotoLayout) -> None:
    options = layout.options
    if options.head_sizes and not isinstance(layout, BayesianLayout):
        raise GtbuildError("--head-sizes is for --format bayesian")
    if options.crop_size is not None and not layout.crop_size:
        raise GtbuildError(f"--format {options.format} keeps each photo's size; leave out --crop-size")
    if options.fold is not None and options.fold not in folds_of(shards):
        folds = some_of(folds_of(shards), most=10) or "none"
        raise GtbuildError(f"{shards.folder}: has no fold {options.fold}; its folds: {folds}")


def _lists(
    layout: PhotoLayout, photos: Sequence[ExportedPhoto], annotations: dict[str, Any]
) -> Iterator[tuple[str, bytes]]:
    yield from layout.lists(photos, annotations)
    yield from count_tables(_count_rows(photos), layout.options.splits)


def _count_rows(photos: Sequence[ExportedPhoto]) -> list[CountRow]:
    return [
        CountRow(
            photo.file_names[0], photo.sample.name, photo.split, photo.count, photo.sample.labelled_count
        )
        for photo in photos
    ]


def _split_remarks(samples: Sequence[Sample], roles: Sequence[str], options: ExportOptions) -> Iterator[str]:
    if options.split == "test":
        return
    pairs = list(zip(samples, roles, strict=True))
    moved = [sample for sample, role in pairs if role == "val" and sample.split != "val"]
    if moved:
        yield f"{len(moved):,} training photos form the val split; `--val-share 0` keeps them in train"
    copies = [sample.name for sample, role in pairs if role == LEFT_OUT]
    if copies:
        remedy = "" if options.official_split else " (`--official-split` keeps them)"
        yield f"Left out {len(copies):,} copies of photos in another split{remedy}: {some_of(copies)}"
    empty = [sample.name for sample, role in pairs if role == _EMPTY]
    if empty:
        yield f"Left out {len(empty):,} empty photos, which this code base cannot train on: {some_of(empty)}"
    if options.fold is None and any(sample.fold is not None for sample in samples):
        yield "This data set is tested in folds: `--fold K` makes fold K the test split"


def _photo_remarks(photos: Sequence[ExportedPhoto], layout: PhotoLayout, crop_size: int) -> Iterator[str]:
    enlarged = sum(photo.zoom > 1 for photo in photos)
    if enlarged:
        yield f"{enlarged:,} photos were enlarged to a short side of {crop_size} px; `--crop-size` sets it"
    renamed = [photo.stem for photo in photos if photo.stem != PurePosixPath(photo.sample.name).stem]
    if renamed:
        yield f"{len(renamed):,} photos have new names, which the count tables list: {some_of(renamed, 3)}"
    for word in layout.replaced_in_paths:
        if word in os.path.abspath(layout.options.out):
            yield f"This code base finds no labels below a path that holds `{word}`; choose another --out"
