"""Scoring a run on a split of shards that it has not seen."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gtbuild.errors import GtbuildError, blaming, some_of
from gtbuild.fingerprint import copy_groups, same_photo
from gtbuild.shards.reader import Shards
from gtbuild.shards.samples import Sample
from gtbuild_models.counter import Counter
from gtbuild_models.device import keep_freed_memory
from gtbuild_models.metrics import errors_by_crowd_size
from gtbuild_models.pictures import draw_scatter
from gtbuild_models.reporter import Reporter
from gtbuild_models.run_folder import differences, model_files
from gtbuild_models.scoring import counts_of, score_samples, summarise
from gtbuild_models.splits import Subset, fingerprints, folds_of, role_of
from gtbuild_models.tables import write_csv


@dataclass
class Evaluation:
    rows: list[dict[str, Any]]
    summary: dict[str, Any]

    def write(self, stem: Path) -> list[Path]:
        """Write the table of photos and the scatter plot."""
        stem.parent.mkdir(parents=True, exist_ok=True)
        table, plot = (stem.with_name(stem.name + suffix) for suffix in (".csv", ".png"))
        write_csv(table, self.rows)
        draw_scatter(plot, *counts_of(self.rows), f"MAE {self.summary['mae']:.1f} over {len(self.rows)}")
        return [table, plot]


def evaluate(
    run: Path, shards: Shards, split: str, device: str, allow_seen: bool, reporter: Reporter
) -> Evaluation:
    """Score a run. Each model of a cross-validation is scored on its own fold, and the photos pooled."""
    rows: list[dict[str, Any]] = []
    seen: list[str] = []
    folds = []
    keep_freed_memory()
    paths, first_settings = model_files(run), None
    if len(paths) > 1 and not folds_of(shards):
        raise GtbuildError(
            f"{run}: holds a model for each fold, and {shards.folder} has no folds. Choose one."
        )
    for path in paths:
        counter = Counter.load(path, device)
        with blaming(path, "a model"):
            samples = _samples_to_score(counter.header, shards, split)
            seen += _seen_in_training(counter.header, samples, split, allow_seen)
            fold, settings = counter.header["settings"]["fold"], _shared_by_folds(counter.header["settings"])
            if changes := differences(first_settings := first_settings or settings, settings):
                raise GtbuildError(
                    f"is no fold of the same run as {paths[0]} ({'; '.join(changes)}). Score each alone."
                )
        own_rows = _score(counter, samples, reporter)
        rows += own_rows
        if fold is not None:
            folds.append({"fold": fold, **summarise(own_rows)})
    if folds and len(folds) < len(folds_of(shards)):
        reporter.say(
            f"This is {len(folds)} of {len(folds_of(shards))} folds, not the whole cross-validation."
        )
    summary = {"split": split, **summarise(rows), "by_crowd_size": errors_by_crowd_size(*counts_of(rows))}
    return Evaluation(rows, summary | {"folds": folds, "seen_in_training": seen})


def _shared_by_folds(settings: dict[str, Any]) -> dict[str, Any]:
    """The number of steps follows each fold's own photos."""
    return (
        settings
        | dict.fromkeys(("fold", "data_digest", "labels_digest"))
        | {"recipe": settings["recipe"] | {"steps": None}}
    )


def _score(counter: Counter, samples: Subset, reporter: Reporter) -> list[dict[str, Any]]:
    if any(samples.shards.settings[key] != value for key, value in counter.resizing.items()):
        reporter.say(
            f"These shards were resized otherwise than the run's ({counter.resizing}). "
            "They are scored at their own size, so `cli predict` may count differently."
        )
    rows = []
    with reporter.progress("Counting", len(samples)) as advance:
        for row in score_samples(counter, samples):
            rows.append(row)
            advance(1)
    return rows


def _samples_to_score(header: dict[str, Any], shards: Shards, split: str) -> Subset:
    roles = [role_of(sample, header["settings"]["fold"]) for sample in shards]
    if "val" not in roles:  # The run cut its own from the training photos.
        cut = header["samples"]["val"]
        roles = [
            "val" if role == "train" and _is_among(sample, cut) else role
            for role, sample in zip(roles, shards, strict=True)
        ]
        if split == "val" and 0 < roles.count("val") < len(cut):
            raise GtbuildError(
                f"{shards.folder} has only {roles.count('val')} of this run's {len(cut)} val photos."
            )
    if split not in roles:
        remedy = (
            "Train with --fold" if folds_of(shards) else f"Give --split {' or '.join(sorted(set(roles)))}"
        )
        raise GtbuildError(f"{shards.folder} has no {split} photos for this run. {remedy}.")
    return Subset(shards, [index for index, role in enumerate(roles) if role == split])


def _is_among(sample: Sample, known: dict[str, str]) -> bool:
    return sample.name in known and same_photo(sample.fingerprint, bytes.fromhex(known[sample.name]))


def _seen_in_training(header: dict[str, Any], samples: Subset, split: str, allowed: bool) -> list[str]:
    """Name the samples that the run learned from, under any name, or refuse them."""
    known = header["samples"]["train"] | (header["samples"]["val"] if split == "test" else {})
    scored = fingerprints(samples)
    names = list(scored)
    groups = copy_groups([bytes.fromhex(text) for text in (*scored.values(), *known.values())])
    seen = sorted(i for group in groups if max(group) >= len(names) for i in group if i < len(names))
    # The official split excuses its own copies, but not the very samples that were trained on.
    settings = header["settings"]
    excused = (
        settings["official_split"] and settings["shards"]["dataset"] == samples.shards.settings["dataset"]
    )
    refused = [names[i] for i in seen if not excused or _is_among(samples[i], known)]
    if refused and not allowed:
        raise seen_error(refused, f"{split} photos in {samples.shards.folder}")
    return [names[i] for i in seen]


def seen_error(names: list[str], scored: str) -> GtbuildError:
    return GtbuildError(
        f"was trained or validated on {len(names)} of the {scored} ({some_of(names)}). "
        "Score it on others, or give --allow-seen."
    )
