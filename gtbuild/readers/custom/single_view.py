"""A folder of photos, and whatever labels come with it."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from gtbuild.errors import GtbuildError, naming, some_of
from gtbuild.manifest import SPLITS, Manifest
from gtbuild.points import as_points
from gtbuild.readers import layout
from gtbuild.readers.custom.annotators import refuse_repeated_heads
from gtbuild.readers.custom.classes import HeadRule, choose_heads
from gtbuild.readers.custom.collect import LabelCollection
from gtbuild.readers.custom.formats import FORMATS
from gtbuild.readers.custom.marks import Marks
from gtbuild.readers.custom.photos import Photos
from gtbuild.readers.custom.sequences import find_sequences, find_unnumbered_sequences
from gtbuild.readers.custom.splits import make_splits
from gtbuild.readers.label_file import box_sizes
from gtbuild.records import NO_HEADS, NO_LABELS, Labels, PhotoSource, Skipped


def find_own_photos(
    manifest: Manifest, root: Path, labels_root: Path | None, unlabelled: str | None, skipped: Skipped
) -> tuple[list[PhotoSource], Manifest, list[str]]:
    """Return the photos, a manifest that states how their labels were understood, and the same in words."""
    if manifest.format not in ("auto", *FORMATS):
        raise GtbuildError(f"the format {manifest.format!r} is none of {', '.join(FORMATS)}")
    files = layout.list_files(root, manifest)
    photos = Photos(root, files, labels_root)
    if not photos.names:
        raise layout.not_found("photos", root, manifest)
    found = LabelCollection(photos, manifest, skipped)
    found.read(files, labels_root)
    refuse_repeated_heads(found.marks, found.paths, photos)
    cause = None if found.marks or found.errors else found.why_no_labels()
    if cause:
        raise GtbuildError(
            f"{labels_root or root}: has no labels for photos such as {photos.names[0]}: {cause}"
        )
    if unlabelled == "empty":
        found.refuse_unread_labels()
    first_file = next(iter(found.paths.values()), labels_root or root)
    with naming(first_file):
        rule = _head_rule(found)
    sources = []
    for name in photos.names:
        if _is_labelled(name, found) or unlabelled == "empty":
            sources.append(_source(name, found, rule))
        else:
            skipped.add(NO_LABELS, name)
    has_heads = any(source.error or (source.labels and len(source.labels.points_xy)) for source in sources)
    if not has_heads and unlabelled != "empty":
        raise GtbuildError(
            f"{labels_root or root}: has no label file that marks a head. Point --labels at the right "
            "files, or give --unlabelled empty if all photos really show nobody"
        )
    sources, split_remarks = _with_splits(sources, found)
    remarks = [*_describe_labels(found, rule), *split_remarks]
    return sources, _as_understood(manifest, found, labels_root), remarks


def _head_rule(found: LabelCollection) -> HeadRule:
    photo_of = {id(marks): name for name, marks in found.marks.items()}

    def aspect_of(marks: Marks) -> float:
        shape_hw = found.photos.shape_hw(photo_of[id(marks)]) if marks.relative else None
        return shape_hw[1] / shape_hw[0] if shape_hw else 1.0

    manifest = replace(found.manifest, classes=list(map(found.class_name, found.manifest.classes)))
    return choose_heads(list(found.marks.values()), manifest, aspect_of)


def _is_labelled(name: str, found: LabelCollection) -> bool:
    marks = found.marks.get(name)
    return name in found.errors or (marks is not None and (len(marks) > 0 or not marks.may_be_unlabelled))


def _source(name: str, found: LabelCollection, rule: HeadRule) -> PhotoSource:
    """A photo with its labels, or with the reason that they cannot be used. Its split comes later."""
    source = PhotoSource(name, "", found.photos.root + name, found.paths.get(name), NO_HEADS)
    if name in found.errors:
        return replace(source, error=str(found.errors[name]))
    if name not in found.marks:
        return source
    try:
        return replace(source, labels=_labels(found.marks[name], rule))
    except GtbuildError as error:
        return replace(source, error=f"{source.label_file}: {name}: {error}")


def _labels(marks: Marks, rule: HeadRule) -> Labels:
    _, points_xy, sides_wh = rule.heads(marks)
    sizes = box_sizes(sides_wh) if sides_wh.any() else np.empty(0)
    size_wh = None if marks.size_wh is None else np.array(marks.size_wh)
    return Labels(as_points(points_xy), sizes if sizes.any() else None, None, size_wh, marks.relative)


def _with_splits(sources: list[PhotoSource], found: LabelCollection) -> tuple[list[PhotoSource], list[str]]:
    """Give each photo its split and its sequence. Return them in data set order, and say how it was done."""
    manifest = found.manifest
    names = [source.name for source in sources]
    split_of = found.splits.complete(names)
    if found.fold_table and not split_of:
        raise GtbuildError(
            f"{found.fold_table}: has a column of folds, but nothing says which fold is for testing. Add a "
            "column `split` with train, val or test. For a split that ignores the folds, remove their column"
        )
    sequences = find_sequences(found.photos.root, list(split_of or names), found.tracked)
    numbered = {frame for frames in sequences.values() for frame in frames}
    others = [name for name in split_of or names if name not in numbered]
    sequences |= find_unnumbered_sequences(found.photos.root, others, needs_order=not split_of)
    remarks = []
    if sequences:
        listed = some_of([f"{name} ({len(frames):,})" for name, frames in sequences.items()])
        remarks.append(f"Frames of a fixed camera: {listed}")
    if split_of:
        remarks.append("Splits: as the labels, lists or folders name them")
        if found.fold_table:
            remarks.append(f"Not used: the folds in {found.photos.label_name(found.fold_table)}")
        remarks += _warn_of_mixed_frames(sequences, split_of)
    else:
        split_of = make_splits(names, sequences, manifest.split_shares, manifest.seed)
        ways = ["blocks of time, with the last frames held out"] if sequences else []
        if sum(map(len, sequences.values())) < len(names):
            ways.append(f"drawn with seed {manifest.seed}")
        remarks.append(f"Splits: {'; other photos '.join(ways)}, since no folder, list or column names them")
    sequence_of = {frame: sequence for sequence, frames in sequences.items() for frame in frames}
    source_of = {source.name: source for source in sources}
    order = [name for name in names if name not in sequence_of] + list(sequence_of)
    kept = [
        replace(source_of[name], split=split_of[name], sequence=sequence_of.get(name))
        for name in order
        if name in split_of
    ]
    return sorted(kept, key=lambda source: SPLITS.index(source.split)), remarks


def _warn_of_mixed_frames(sequences: dict[str, list[str]], split_of: dict[str, str]) -> list[str]:
    changes = Counter(
        name for name, frames in sequences.items() for a, b in pairwise(frames) if split_of[a] != split_of[b]
    )
    return [
        f"The stated splits mix neighbouring frames of {name}, so its scores will look too good."
        for name, count in changes.items()
        if count > len(SPLITS)
    ]


def _describe_labels(found: LabelCollection, rule: HeadRule) -> list[str]:
    remarks = [f"Labels: {count:,} x {reading}" for reading, count in found.readings.most_common(3)]
    if found.other_folders:
        pairs = [f"{given}/ to {own}/ ({count:,})" for (given, own), count in found.other_folders.items()]
        remarks.append(f"Labels went to photos of another folder, by name alone: {some_of(pairs)}")
    if rule.classes - {""}:
        remarks.append(f"Classes: {', '.join(sorted(rule.classes))}")
    if rule.people:
        remarks.append("Boxes: whole people. A head is at its keypoints, or else near the top of its box")
    left_out = found.left_out + rule.left_out
    remarks += [f"Not counted: {count:,} {reason}" for reason, count in sorted(left_out.items())]
    return remarks


def _as_understood(manifest: Manifest, found: LabelCollection, labels_root: Path | None) -> Manifest:
    if len(found.readings) == 1 and found.last_file:
        manifest = replace(manifest, format=found.last_file.format, columns=found.last_file.columns)
    if labels_root:  # So that a saved manifest never falls back on other labels below the root.
        manifest = replace(manifest, labels=[labels_root.name + ("/{any}" if labels_root.is_dir() else "")])
    return manifest
