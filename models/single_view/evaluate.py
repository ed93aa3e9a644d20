"""Scoring a run on a split of shards that it has not seen."""

import io
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from gtbuild.errors import GtbuildError, blaming
from gtbuild.files import OutputFolder
from gtbuild.fingerprint import same_photo
from gtbuild.shards.reader import Shards
from gtbuild.shards.samples import Sample
from gtbuild.shards.splits import folds_of, role_of
from gtbuild_models.counter import Counter
from gtbuild_models.data.joined import name_prefix
from gtbuild_models.data.leaks import find_seen, learned_photos, learned_samples, refuse_seen
from gtbuild_models.data.splits import Subset, with_role
from gtbuild_models.engine.device import keep_freed_memory
from gtbuild_models.engine.reporting import Reporter, csv_bytes
from gtbuild_models.engine.run_folder import differences, model_files
from gtbuild_models.localisation import match_columns
from gtbuild_models.metrics import GAME_LEVELS, Row, column, errors_by_crowd_size, game, summarise


class Evaluation(NamedTuple):
    rows: list[Row]
    summary: dict[str, Any]

    def write(self, folder: Path, name: str) -> list[Path]:
        """Write the table of samples and the scatter plot."""
        table = folder / f"{name}.csv"
        # Version 0.2 kept no list of its files. They are known by the table's columns.
        is_earlier_table = table.is_file() and b"labelled,predicted,error," in table.read_bytes()[:100]
        out = OutputFolder(folder, recognise=lambda _: is_earlier_table)
        files = {table.name: csv_bytes(self.rows), f"{name}.png": self._scatter_plot()}
        out.check(files)
        return [out.write(*file) for file in files.items()]

    def _scatter_plot(self) -> bytes:
        labelled = column(self.rows, "labelled")
        predicted = column(self.rows, "predicted")
        limits = (0, 1.05 * max(*predicted, *labelled, 1))
        figure = Figure(figsize=(6, 6))
        axes = figure.subplots()
        axes.plot(limits, limits, color="grey", linewidth=1)
        axes.scatter(labelled, predicted, s=12)
        title = f"MAE {self.summary['mae']:.1f} over {len(self.rows)}"
        axes.set(xlabel="labelled count", ylabel="predicted count", xlim=limits, ylim=limits, title=title)
        png = io.BytesIO()
        figure.savefig(png, format="png")
        return png.getvalue()


def evaluate(
    run: Path, shards: Shards, split: str, device: str, allow_seen: bool, reporter: Reporter
) -> Evaluation:
    """Score a run. Each model of a cross-validation is scored on its own fold, and the photos pooled."""
    paths = model_files(run)
    all_folds = folds_of(shards)
    if len(paths) > 1 and not all_folds:
        raise GtbuildError(f"{run}: holds a model for each fold, and {shards.folder} has none. Choose one.")
    rows: list[Row] = []
    seen: list[str] = []
    folds = []
    first_settings = None
    for path in paths:
        counter = Counter.load(path, device)
        with blaming(path, "a model"):
            settings = counter.header["settings"]
            first_settings = first_settings or settings
            _refuse_other_run(first_settings, settings, paths[0])
            samples = _samples_to_score(counter.header, shards, split)
            seen += _seen_in_training(counter.header, samples, split, allow_seen)
        if any(shards.settings[key] != value for key, value in counter.resizing.items()):
            reporter.say(
                f"These shards were resized otherwise than the run's ({counter.resizing}). "
                "They are scored at their own size, so `cli predict` may count differently."
            )
        own_rows = score_all(partial(score_sample, counter), samples, reporter)
        rows += own_rows
        if settings["fold"] is not None:
            folds.append({"fold": settings["fold"], "images": len(own_rows), **summarise(own_rows)})
    if 0 < len(folds) < len(all_folds):
        reporter.say(f"This is {len(folds)} of {len(all_folds)} folds, not the whole cross-validation.")
    summary = {
        "split": split,
        "images": len(rows),
        **summarise(rows),
        "by_crowd_size": errors_by_crowd_size(rows),
        "folds": folds,
        "seen_in_training": seen,
    }
    return Evaluation(rows, summary)


def score_sample(counter: Counter, sample: Sample) -> Row:
    """Counts are held against the label file's, as published scores are."""
    crowd = counter.predict_rgb(sample.image)
    games = {
        f"game{level}": game(crowd.cells, crowd.stride, crowd.shape_hw, sample.points_xy, level)
        for level in GAME_LEVELS
    }
    row = {
        "name": sample.name,
        "labelled": sample.labelled_count,
        "predicted": crowd.count,
        "error": crowd.count - sample.labelled_count,
    }
    if crowd.proposals is None:
        return row | games
    return row | games | match_columns(crowd.heads().points_xy, sample.points_xy, sample.head_sizes)


def score_all(score: Callable[[Any], Row], samples: Sequence[object], reporter: Reporter) -> list[Row]:
    keep_freed_memory()
    rows = []
    with reporter.progress("Counting", len(samples)) as advance:
        for sample in samples:
            rows.append(score(sample))
            advance(1)
    return rows


def samples_of_split(shards: Shards, roles: Sequence[str], split: str, remedy: str = "") -> Subset[Any]:
    """The samples whose entry in `roles` is `split`. There must be some."""
    if split not in roles:
        remedy = remedy or f"Give --split {' or '.join(sorted(set(roles)))}"
        raise GtbuildError(f"{shards.folder} has no {split} photos for this run. {remedy}.")
    return with_role(shards, roles, split)


def _refuse_other_run(first: dict[str, Any], other: dict[str, Any], first_path: Path) -> None:
    """The folds of one run differ only in their photos, and in the number of steps that follows."""
    expected = first | {key: other.get(key) for key in ("fold", "data_digest", "labels_digest")}
    expected["recipe"] = first["recipe"] | {"steps": other["recipe"]["steps"]}
    changes = "; ".join(differences(expected, other))
    if changes:
        raise GtbuildError(f"is no fold of the same run as {first_path} ({changes}). Score each alone.")


def _samples_to_score(header: dict[str, Any], shards: Shards, split: str) -> Subset[Sample]:
    roles = [role_of(sample, header["settings"]["fold"]) for sample in shards]
    if "val" not in roles:  # The run held out its own from the training photos.
        held_out = _named_as_in(shards, header["samples"]["val"], header)
        for index, sample in enumerate(shards):
            if roles[index] == "train" and _is_among(sample, held_out):
                roles[index] = "val"
        if split == "val" and 0 < roles.count("val") < len(held_out):
            raise GtbuildError(
                f"{shards.folder} has only {roles.count('val')} of this run's {len(held_out)} val photos."
            )
    return samples_of_split(shards, roles, split, "Train with --fold" if folds_of(shards) else "")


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
    header: dict[str, Any], samples: Subset[Sample], split: str, allowed: bool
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
    if not allowed:
        refused = [sample.name for sample in seen if not excused or _is_among(sample, learned)]
        refuse_seen(refused, f"{split} photos in {shards.folder}")
    return [sample.name for sample in seen]
