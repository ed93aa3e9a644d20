"""Pairing the photos of a single-view data set with their label files."""

from collections.abc import Callable
from pathlib import Path

from gtbuild.errors import GtbuildError, blaming
from gtbuild.files import natural_key
from gtbuild.manifest import SPLITS, Manifest
from gtbuild.readers import layout
from gtbuild.readers.label_file import read_text
from gtbuild.readers.single_view.jhu import read_jhu
from gtbuild.readers.single_view.mall import find_mall_frames
from gtbuild.readers.single_view.matlab import read_matlab
from gtbuild.readers.single_view.nwpu import read_nwpu
from gtbuild.records import NO_HEADS, NO_LABELS, NO_PHOTO, Labels, PhotoSource, Skipped

READERS: dict[str, Callable[[str], Labels]] = {"mat": read_matlab, "jhu": read_jhu, "nwpu": read_nwpu}


def read_labels(source: PhotoSource, label_format: str) -> Labels:
    """The labels that came with a photo, or those in its own file."""
    if source.error:
        raise GtbuildError(source.error)
    if source.labels is not None:
        return source.labels
    assert source.label_file
    with blaming(source.label_file, f"{label_format} labels"):
        return READERS[label_format](source.label_file)


def find_photos(
    manifest: Manifest, root: Path, labels_root: Path | None, unlabelled: str | None, skipped: Skipped
) -> list[PhotoSource]:
    """Return the photos in data set order. No photo is opened, and no label file of a single photo."""
    formats = [*READERS, "mall"]
    if manifest.format not in formats:
        raise GtbuildError(f"{manifest.name}: format {manifest.format!r} is none of {', '.join(formats)}")
    files = layout.list_files(root, manifest)
    images, labels = _match(manifest, files, root, labels_root)
    if manifest.format == "mall":
        return find_mall_frames(manifest, list(images.values()), min(labels.values()).path, skipped)
    listed = _listed_splits(manifest, files, root)
    photos: list[PhotoSource] = []
    for key in sorted(images, key=lambda key: natural_key(key[1])):
        image = images[key]
        label = labels.pop(key, None)
        folder_split, identifier = key
        split = listed.pop(identifier, None) if manifest.split_lists else folder_split or "train"
        if split is None:
            skipped.add("photos in no split's list", image.name)
        elif label is None and split in manifest.unlabelled_splits:
            skipped.add(f"{split} photos, whose labels are not public", image.name)
        elif label is None and unlabelled != "empty":
            skipped.add(NO_LABELS, image.name)
        else:
            split = manifest.split_of.get(split, split)
            fold = _fold(identifier, len(photos), manifest.folds)
            if label:
                photos.append(PhotoSource(image.name, split, image.path, label.path, fold=fold))
            else:
                photos.append(PhotoSource(image.name, split, image.path, None, NO_HEADS, fold))
    for label in sorted(labels.values()):
        skipped.add(NO_PHOTO, label.name)
    for identifier in sorted(listed.keys() - {key[1] for key in labels}):
        if listed[identifier] not in manifest.unlabelled_splits:
            skipped.add("listed ids without a photo", identifier)
    return sorted(photos, key=lambda photo: SPLITS.index(photo.split))


def _fold(identifier: str, position: int, folds: int) -> int | None:
    """By the photo's own number where it has one, so that a missing photo moves no other."""
    if not folds:
        return None
    number = int(identifier) - 1 if identifier.isdecimal() else position
    return number % folds


def _match(
    manifest: Manifest, files: list[str], root: Path, labels_root: Path | None
) -> tuple[dict[tuple[str, ...], layout.Found], dict[tuple[str, ...], layout.Found]]:
    images = layout.match(files, manifest.images, ("split", "id"))
    label_files = layout.list_files(labels_root, manifest) if labels_root else files
    labels = layout.match(label_files, manifest.labels, ("split", "id"))
    if not labels:
        raise layout.not_found(
            f"{manifest.title} labels like {manifest.labels[0]}", labels_root or root, manifest
        )
    if not images:
        raise layout.not_found(f"{manifest.title} photos like {manifest.images[0]}", root, manifest)
    base = layout.only_base(labels, labels_root or root)
    images = [image for image in images if image.base == base] or images
    layout.only_base(images, root)
    return layout.by_key(images), layout.by_key(labels)


def _listed_splits(manifest: Manifest, files: list[str], root: Path) -> dict[str, str]:
    lists = layout.by_key(layout.match(files, manifest.split_lists, ("split",)))
    if manifest.split_lists and not lists:
        raise layout.not_found("the lists train.txt, val.txt and test.txt", root, manifest)
    split_of: dict[str, str] = {}
    for (split,), file in sorted(lists.items()):
        with blaming(file.path, "a list of ids"):
            for cells in filter(None, map(str.split, read_text(file.path).lower().splitlines())):
                if split_of.setdefault(cells[0], split) != split:
                    raise GtbuildError(
                        f"{cells[0]} is also listed for {split_of[cells[0]]}; keep it in one split"
                    )
    return split_of
