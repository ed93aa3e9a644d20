"""The one leak check: whether a model has learned from the pictures that it is scored on."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gtbuild.shards.copies import PhotoIdentity, find_copies
from gtbuild.shards.samples import Sample


def describe_samples(**splits: Iterable[Sample]) -> dict[str, Any]:
    """The entries of a model's header by which its photos are known again."""
    return {
        "samples": {
            split: {sample.name: sample.fingerprint.hex() for sample in samples}
            for split, samples in splits.items()
        },
        "origins": {
            sample.name: [sample.identity.file_hash, sample.sequence]
            for samples in splits.values()
            for sample in samples
        },
    }


def learned_samples(header: Mapping[str, Any], scored_split: str) -> dict[str, str]:
    """Names and fingerprints of what a model may not be scored on. Validation taints a test score."""
    samples = header["samples"]
    return dict(samples["train"] | (samples["val"] if scored_split in ("test", "all") else {}))


def learned_photos(header: Mapping[str, Any], scored_split: str) -> list[PhotoIdentity]:
    """`learned_samples` of a single-view model, and of all models that it descends from by `--init`."""
    photos = []
    for generation in lineage(header):
        origins = generation["origins"]  # Format 1 has none, so names stand in for hashes.
        for name, fingerprint in learned_samples(generation, scored_split).items():
            photos.append(PhotoIdentity(bytes.fromhex(fingerprint), *origins.get(name, (name, None))))
    return photos


def lineage(header: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The photos of a model and of each of its ancestors. A model that starts from it saves this list."""
    own = {"samples": header["samples"], "origins": header.get("origins", {})}
    return [own, *header.get("ancestors", [])]


def find_seen(photos: Sequence[PhotoIdentity], learned: Sequence[PhotoIdentity]) -> set[int]:
    """The indices of the photos that a model has learned, under any name and at any size.

    Give all photos of a data set, of any split: a learned frame resembles every frame of its camera,
    and only the most similar one is its copy.
    """
    # Names of sequences mean nothing between data sets. Two are the same if they share a file.
    sequence_of_file = {photo.file_hash: photo.sequence for photo in photos if photo.sequence is not None}
    renamed = {photo.sequence: f"learned/{photo.sequence}" for photo in learned}
    renamed |= {p.sequence: sequence_of_file[p.file_hash] for p in learned if p.file_hash in sequence_of_file}
    known = [
        photo if photo.sequence is None else photo._replace(sequence=renamed[photo.sequence])
        for photo in learned
    ]
    groups = [group for group in find_copies([*photos, *known]) if max(group) >= len(photos)]
    return {index for group in groups for index in group if index < len(photos)}
