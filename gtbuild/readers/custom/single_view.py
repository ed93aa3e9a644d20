"""A folder of photos, and whatever labels come with it."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from gtbuild.errors import GtbuildError, blaming
from gtbuild.manifest import SPLITS, Manifest
from gtbuild.points import as_points
from gtbuild.readers import layout
from gtbuild.readers.custom import splits
from gtbuild.readers.custom.classes import choose_classes
from gtbuild.readers.custom.collect import Collection, list_label_files
from gtbuild.readers.custom.formats import FORMATS, SUFFIXES
from gtbuild.readers.custom.marks import Marks, folded
from gtbuild.readers.custom.photos import Photos
from gtbuild.readers.label_file import box_sizes
from gtbuild.records import NO_HEADS, NO_LABELS, Labels, PhotoSource, Skipped


def find_own_photos(
    manifest: Manifest, root: Path, labels_root: Path | None, unlabelled: str | None, skipped: Skipped
) -> tuple[list[PhotoSource], Manifest, list[str]]:
    """Return the photos, a manifest that states how their labels were understood, and the same in words."""
    if manifest.format not in ("auto", *FORMATS):
        raise GtbuildError(f"the format {manifest.format!r} is none of {', '.join(FORMATS)}")
    files = layout.list_files(root, manifest)
    found = Collection(Photos(root, files, labels_root), skipped)
    if not found.photos.names:
        raise layout.not_found("photos", root, manifest)
    found.read(list_label_files(manifest, files, labels_root, SUFFIXES), manifest, labels_root or root)
    classes, sources = _chosen_classes(found, manifest), []
    for name in found.photos.names:
        marks = found.marks[name][1] if name in found.marks else None
        labelled = name in found.errors or (marks and (len(marks.boxes) or not marks.may_be_unlabelled))
        if labelled or unlabelled == "empty":
            sources.append(_source(name, found, classes))
        else:
            skipped.add(NO_LABELS, name)
    sources, split_rule = _complete_splits(sources, manifest)
    remarks = [f"Labels: {count:,} x {reading}" for reading, count in found.readings.most_common(3)]
    remarks += [f"Classes: {', '.join(sorted(classes))}"] if classes - {""} else []
    if len(found.readings) == 1 and found.last:
        manifest = replace(manifest, format=found.last.format, columns=found.last.columns)
    if labels_root:  # So that a saved manifest never falls back on other labels below the root.
        manifest = replace(manifest, labels=[labels_root.name + ("/{any}" if labels_root.is_dir() else "")])
    return sources, manifest, [*remarks, f"Splits: {split_rule}", *_body_warning(found)]


def _chosen_classes(found: Collection, manifest: Manifest) -> set[str]:
    counts: Counter[str] = Counter()
    for _, marks in found.marks.values():
        for name, count in Counter(marks.classes).items():
            counts[folded(name)] += count
    return choose_classes(counts, manifest.classes, next((path for path, _ in found.marks.values()), ""))


def _source(name: str, found: Collection, classes: set[str]) -> PhotoSource:
    path, marks = found.marks.get(name, (None, None))
    split = found.splits.get(name) or found.photos.split_of(name) or ""
    source = PhotoSource(name, split, found.photos.root + name, path, NO_HEADS)
    try:
        if name in found.errors:
            raise found.errors[name]
        with blaming(path or name, "labels"):
            return replace(source, labels=_labels(marks, classes, name)) if marks else source
    except GtbuildError as error:
        return replace(source, error=str(error))


def _labels(marks: Marks, classes: set[str], photo: str) -> Labels:
    counted = {name for name in set(marks.classes) if folded(name) in classes}
    boxes = marks.boxes[np.array([name in counted for name in marks.classes], bool)]
    if np.isneginf(boxes[:, 2]).any():
        raise GtbuildError(
            f"{photo} has a line, a mask or a crowd region, which is not one head; leave it out with --class"
        )
    sizes = box_sizes(boxes[:, 2:])
    size_wh = None if marks.size_wh is None else np.array(marks.size_wh)
    return Labels(as_points(boxes[:, :2]), sizes if sizes.any() else None, None, size_wh, marks.relative)


def _complete_splits(sources: list[PhotoSource], manifest: Manifest) -> tuple[list[PhotoSource], str]:
    if stated := sum(bool(source.split) for source in sources):
        lots, rest = dict[str, str](), len(sources) - stated
        rule = "as the labels or folders name them" + (f"; {rest:,} photos without one train" if rest else "")
    else:
        lots = splits.drawn([source.name for source in sources], manifest.split_shares, manifest.seed)
        rule = f"drawn with seed {manifest.seed}, since no folder or column names them"
    sources = [replace(source, split=source.split or lots.get(source.name, "train")) for source in sources]
    return sorted(sources, key=lambda source: SPLITS.index(source.split)), rule


def _body_warning(found: Collection) -> list[str]:
    sides = [m.boxes[m.boxes[:, 2] > 0, 2:] for _, m in found.marks.values() if not m.relative]
    width, height = np.concatenate([np.empty((0, 2)), *sides]).T
    tall = np.count_nonzero(height / 1.8 > width) > len(width) / 2
    return ["The boxes are tall, like whole people. Their centres are taken as heads."] if tall else []
