"""Scoring a run on a split of shards that it has not seen."""

from functools import partial
from pathlib import Path
from typing import Any

from gtbuild.errors import GtbuildError, blaming
from gtbuild.fingerprint import same_photo
from gtbuild.images import working_shape
from gtbuild.shards.reader import Shards
from gtbuild.shards.samples import Sample
from gtbuild.shards.splits import folds_of, role_of
from gtbuild_models.counter import Counter
from gtbuild_models.data.joined import name_prefix
from gtbuild_models.data.leaks import find_seen, learned_photos, learned_samples
from gtbuild_models.data.splits import Subset
from gtbuild_models.engine.reporting import Reporter
from gtbuild_models.engine.run_folder import differences, model_files
from gtbuild_models.evaluation import (
    Evaluation,
    ScoringRequest,
    described,
    roles_for_strangers,
    samples_of_split,
    score_all,
    split_for_strangers,
)
from gtbuild_models.metrics import GAME_LEVELS, Row, count_row, game, match_columns, summarise


def evaluate(run: Path, shards: Shards, request: ScoringRequest) -> Evaluation:
    """Score a run. Each model of a cross-validation is scored on its own fold, and the photos pooled."""
    paths = model_files(run)
    rows: list[Row] = []
    seen: list[str] = []
    folds = []
    split_size = 0
    first_settings = None
    for path in paths:
        counter = Counter.load(path, request.device)
        with blaming(path, "a model"):
            settings = counter.header["settings"]
            first_settings = first_settings or settings
            _refuse_other_run(first_settings, settings, paths[0])
            is_own_set = _was_trained_on(counter.header, shards)
            fold = settings["fold"] if is_own_set else None
            if len(paths) > 1 and fold is None:
                raise GtbuildError(
                    f"is one of a model for each fold, and {shards.folder} does not have these folds. "
                    f"Choose one, such as {path.parent}."
                )
            split = (request.split or "test") if is_own_set else split_for_strangers(shards, request)
            samples = _samples_to_score(counter.header, shards, split, is_own_set)
            own_seen = _seen_in_training(counter.header, samples, split, request)
        split_size += len(samples)
        seen += own_seen
        if request.skip_seen:
            samples = Subset(
                shards, [index for index in samples.indices if shards[index].name not in own_seen]
            )
        _note_other_sizes(counter, samples, request.reporter)
        own_rows = score_all(partial(score_sample, counter), samples, request.reporter)
        rows += own_rows
        if fold is not None:
            folds.append({"fold": fold, "images": len(own_rows), **summarise(own_rows)})
    all_folds = folds_of(shards)
    if 0 < len(folds) < len(all_folds):
        request.reporter.say(
            f"This is {len(folds)} of {len(all_folds)} folds, not the whole cross-validation."
        )
    return Evaluation.of(rows, shards, split, split_size, folds=folds, **request.seen_entries(seen))


def score_sample(counter: Counter, sample: Sample) -> Row:
    """Counts are held against the label file's, as published scores are."""
    crowd = counter.predict_rgb(sample.image)
    games = {
        f"game{level}": game(crowd.cells, crowd.stride, crowd.shape_hw, sample.points_xy, level)
        for level in GAME_LEVELS
    }
    row = count_row(sample.name, sample.labelled_count, crowd.count)
    if crowd.proposals is None:
        return row | games
    return row | games | match_columns(crowd.heads().points_xy, sample.points_xy, sample.head_sizes)


def _note_other_sizes(counter: Counter, samples: Subset[Sample], reporter: Reporter) -> None:
    resized_otherwise = sum(
        working_shape(sample.original_shape_hw, **counter.resizing) != sample.shape_hw for sample in samples
    )
    if resized_otherwise:
        reporter.say(
            f"These shards were resized otherwise than the run's ({counter.resizing}), which changes "
            f"{resized_otherwise} of {len(samples)} photos. They are scored at the shards' size, so "
            "`cli predict` may count differently."
        )


def _refuse_other_run(first: dict[str, Any], other: dict[str, Any], first_path: Path) -> None:
    """The folds of one run differ only in their photos, and in the number of steps that follows."""
    expected = first | {key: other.get(key) for key in ("fold", "data_digest", "labels_digest")}
    expected["recipe"] = first["recipe"] | {"steps": other["recipe"]["steps"]}
    changes = "; ".join(differences(expected, other))
    if changes:
        raise GtbuildError(f"is no fold of the same run as {first_path} ({changes}). Score each alone.")


def _was_trained_on(header: dict[str, Any], shards: Shards) -> bool:
    """Whether these are the run's own training photos, so that its fold and its val photos apply."""
    trained_on = _named_as_in(shards, header["samples"]["train"], header)
    return any(sample.split == "train" and _is_among(sample, trained_on) for sample in shards)


def _samples_to_score(header: dict[str, Any], shards: Shards, split: str, is_own_set: bool) -> Subset[Sample]:
    if is_own_set:
        roles = [role_of(sample, header["settings"]["fold"]) for sample in shards]
    else:
        roles = roles_for_strangers(shards, [sample.split for sample in shards], split)
    if "val" not in roles:  # The run held out its own from the training photos.
        held_out = _named_as_in(shards, header["samples"]["val"], header)
        for index, sample in enumerate(shards):
            if roles[index] == "train" and _is_among(sample, held_out):
                roles[index] = "val"
        if split == "val" and 0 < roles.count("val") < len(held_out):
            raise GtbuildError(
                f"{shards.folder} has only {roles.count('val')} of this run's {len(held_out)} val photos."
            )
    return samples_of_split(
        shards, roles, split, "Train with --fold" if is_own_set and folds_of(shards) else ""
    )


def _named_as_in(shards: Shards, fingerprints: dict[str, str], header: dict[str, Any]) -> dict[str, str]:
    """Of a run on several sets: the samples that came from `shards`, under their names there."""
    if "sets" not in header["settings"]["shards"]:
        return fingerprints
    prefix = name_prefix(shards)
    return {name.removeprefix(prefix): own for name, own in fingerprints.items() if name.startswith(prefix)}


def _is_among(sample: Sample, fingerprints: dict[str, str]) -> bool:
    """Whether this very sample, with the same name, is among those of a model's header."""
    known = fingerprints.get(sample.name)
    return known is not None and same_photo(sample.fingerprint, bytes.fromhex(known))


def _seen_in_training(
    header: dict[str, Any], samples: Subset[Sample], split: str, request: ScoringRequest
) -> list[str]:
    """Name the samples that the run learned from, or refuse them."""
    shards = samples.shards
    learned = _named_as_in(shards, learned_samples(header, split), header)
    copies = find_seen([sample.identity for sample in shards], learned_photos(header, split))
    seen = [shards[i] for i in samples.indices if i in copies or _is_among(shards[i], learned)]
    # The official split excuses its own copies, but not the very samples that were trained on.
    settings = header["settings"]
    excused = settings["official_split"] and settings["shards"]["dataset"] == shards.settings["dataset"]
    excused = excused and not header.get("ancestors") and "sets" not in settings["shards"]
    excused = excused and not request.skip_seen
    refused = [sample.name for sample in seen if not excused or _is_among(sample, learned)]
    request.check_seen(refused, len(samples), described(shards, split))
    return [sample.name for sample in seen]
