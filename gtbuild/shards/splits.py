"""Which photos train, validate and test, so that none leaks into another split.

The trainer and the exports both use these splits. No test label is looked at.
"""

from collections import defaultdict

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.shards.reader import Shards
from gtbuild.shards.samples import Sample

DEFAULT_VAL_SHARE = 0.1
LEFT_OUT = "left out"  # The role of a copy of a test or validation photo.


def folds_of(shards: Shards) -> list[int]:
    return sorted({sample.fold for sample in shards} - {None})


def role_of(sample: Sample, fold: int | None) -> str:
    """The sample's split, where cross-validation makes one fold the test split."""
    return "test" if fold is not None and sample.fold == fold else sample.split


def assign_roles(
    shards: Shards, val_share: float = DEFAULT_VAL_SHARE, fold: int | None = None, official: bool = False
) -> list[str]:
    """Return "train", "val", "test" or LEFT_OUT for each photo of a whole single-view set.

    A set without a validation split gives up `val_share` of its training photos for one. `official` keeps
    the training photos that are copies of test photos, as published results do.
    """
    samples = list(shards)
    roles = [role_of(sample, fold) for sample in samples]
    had_training_photos = "train" in roles
    copies = shards.copies()
    for group in copies:
        _keep_apart(group, roles, official)
    if had_training_photos and "train" not in roles:
        raise GtbuildError(
            f"{shards.folder}: every training photo is a copy of a test or validation photo. "
            "Add others, or keep them with --official-split."
        )
    if val_share and "val" not in roles:
        for index in _cut_validation(samples, roles, copies, val_share):
            roles[index] = "val"
    return roles


def _keep_apart(copies: list[int], roles: list[str], official: bool) -> None:
    """Leave out the copies of one photo that would leak from one split into another."""
    present = {roles[index] for index in copies}
    leaking = set()
    if official:
        if "train" in present:
            leaking = {"val"}
    elif "test" in present:
        leaking = {"train", "val"}
    elif "val" in present:
        leaking = {"train"}
    for index in copies:
        if roles[index] in leaking:
            roles[index] = LEFT_OUT


def _cut_validation(
    samples: list[Sample], roles: list[str], copies: list[list[int]], share: float
) -> list[int]:
    """Choose among the training photos. No seed plays a part, so all runs on one set are validated alike."""
    together = {index: [index] for index, role in enumerate(roles) if role == "train"}
    for group in copies:
        training_copies = [index for index in group if index in together]
        together.update(dict.fromkeys(training_copies, training_copies))

    frames_of = defaultdict(list)
    stills = []  # Each photo that is no frame of a sequence, with its copies.
    for index, group in together.items():
        if samples[index].sequence is not None:
            frames_of[samples[index].sequence].append(index)
        elif index == group[0] and all(samples[copy].sequence is None for copy in group):
            stills.append(group)

    chosen = _spread_over_counts(samples, stills, share)
    for frames in frames_of.values():
        # Neighbouring frames are nearly the same photo, so a sequence gives one block of time: its end.
        chosen += last_block(frames, share)
    with_copies = {copy for index in chosen for copy in together[index]}
    return sorted(with_copies) if len(with_copies) < len(together) else []


def _spread_over_counts(samples: list[Sample], groups: list[list[int]], share: float) -> list[int]:
    """The first photo of some groups, at even steps from the smallest crowd to the largest."""
    # Photos of one place can chain into a group of copies that is most of the set. Such a group trains.
    largest_group = max(share * sum(map(len, groups)), 2)
    candidates = [group[0] for group in groups if len(group) <= largest_group]
    by_count = sorted(candidates, key=lambda index: (samples[index].count, index))
    wanted = min(_how_many(len(groups), share), len(by_count))
    ranks = (np.arange(wanted) + 0.5) * len(by_count) / max(wanted, 1)
    return [by_count[rank] for rank in ranks.astype(int)]


def last_block[Item](items: list[Item], share: float) -> list[Item]:
    """The last `share` of some items: at least one unless the share is 0, but never all."""
    return items[len(items) - _how_many(len(items), share) :] if share else []


def _how_many(available: int, share: float) -> int:
    """At least one, but never all."""
    if available < 2:
        return 0
    return min(max(round(share * available), 1), available - 1)
