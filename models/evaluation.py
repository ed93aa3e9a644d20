"""What scoring has in common for every kind of run and of file: the request, the photos, and the result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from gtbuild.errors import GtbuildError, some_of
from gtbuild.files import OutputFolder
from gtbuild.manifest import SCALE_MAPS
from gtbuild.shards.reader import Shards
from gtbuild.shards.splits import folds_of
from gtbuild_models.data.splits import Subset, with_role
from gtbuild_models.engine.device import keep_freed_memory
from gtbuild_models.engine.plots import figure_bytes
from gtbuild_models.engine.recipe import AUTO
from gtbuild_models.engine.reporting import Reporter, csv_bytes
from gtbuild_models.metrics import Row, column, errors_by_crowd_size, summarise

ALL = "all"  # In the place of a split: every photo of the shards.
# The lists of names that a summary may have, and what to say of each.
LISTS = {
    "seen_in_training": "{} of these were seen in training",
    "skipped_as_seen": "Left out {} that were seen in training",
    "skipped_as_missing": "Left out {} that the file does not name",
    "counted_as_zero": "Counted 0 for {} that the file does not name",
    "unknown_names": "Passed over {} names that are not in these shards",
    "names_of_other_splits": "Passed over {} names of other splits",
}


@dataclass(frozen=True)
class ScoringRequest:
    """Each field but the last is the command-line option of the same name."""

    split: str | None = None
    device: str = AUTO
    allow_seen: bool = False
    skip_seen: bool = False
    # For files of predictions
    missing: str | None = None
    skip_unknown: bool = False
    export: Path | None = None
    encoding: str = ""
    reporter: Reporter = field(default_factory=Reporter)

    def check_seen(self, seen: Sequence[str], total: int, scored: str) -> None:
        """Refuse samples that were seen in training, unless the request says what to do with them."""
        if self.skip_seen and len(seen) == total:
            raise GtbuildError(f"was trained or validated on all {total} {scored}. Score it on others.")
        if seen and not (self.skip_seen or self.allow_seen):
            raise GtbuildError(
                f"was trained or validated on {len(seen)} of the {scored} ({some_of(seen)}). "
                "Give --skip-seen to score the others, or --allow-seen to score them all."
            )

    def seen_entries(self, seen: list[str]) -> dict[str, list[str]]:
        """The entries of a summary that name these samples."""
        if self.skip_seen:
            return {"seen_in_training": [], "skipped_as_seen": seen}
        return {"seen_in_training": seen, "skipped_as_seen": []}


class Evaluation(NamedTuple):
    rows: list[Row]
    summary: dict[str, Any]

    @classmethod
    def of(cls, rows: list[Row], shards: Shards, split: str, split_size: int, **entries: Any) -> Evaluation:
        """The scores that every summary has, and then `entries`. `split_size` includes skipped samples."""
        summary = {
            "split": split,
            "images" if shards.kind == SCALE_MAPS else "frames": len(rows),
            "split_size": split_size,
            **summarise(rows),
            "by_crowd_size": errors_by_crowd_size(rows),
        }
        return cls(rows, summary | entries)

    def write(self, folder: Path, name: str, title: str, inputs: Sequence[Path] = ()) -> list[Path]:
        """Write the table of samples, and the scatter plot under `title`."""
        table = folder / f"{name}.csv"
        # Version 0.2 kept no list of its files. They are known by the table's columns.
        is_earlier_table = table.is_file() and b"labelled,predicted,error," in table.read_bytes()[:100]
        out = OutputFolder(folder, inputs, recognise=lambda _: is_earlier_table)
        files = {table.name: csv_bytes(self.rows), f"{name}.png": self._scatter_plot(title)}
        out.check(files)
        return [out.write(*file) for file in files.items()]

    def _scatter_plot(self, title: str) -> bytes:
        labelled = column(self.rows, "labelled")
        predicted = column(self.rows, "predicted")
        limits = (min(*predicted, 0), 1.05 * max(*predicted, *labelled, 1))
        figure = Figure(figsize=(6, 6), layout="constrained")
        axes = figure.subplots()
        axes.plot(limits, limits, color="grey", linewidth=1)
        axes.scatter(labelled, predicted, s=12)
        axes.set(xlabel="labelled count", ylabel="predicted count", xlim=limits, ylim=limits)
        summary = self.summary
        scores = f"MAE {summary['mae']:.1f} on {how_many(summary)} {unit_of(summary)}"
        axes.set_title(f"{title}\n{scores} (split: {summary['split']})", parse_math=False)
        return figure_bytes(figure)


def unit_of(summary: dict[str, Any]) -> str:
    return "frames" if "frames" in summary else "images"


def how_many(summary: dict[str, Any]) -> str:
    """The number of samples that were scored, such as "50", or "46 of 50" if some were left out."""
    scored = summary[unit_of(summary)]
    return str(scored) if scored == summary["split_size"] else f"{scored} of {summary['split_size']}"


def split_for_strangers(shards: Shards, request: ScoringRequest) -> str:
    """The split to score, for a model that was not trained on this set. Not every set has a test split."""
    if request.split:
        return request.split
    splits = {sample.split for sample in shards}
    if "test" in splits or _has_folds(shards):
        return "test"
    return "val" if "val" in splits else ALL


def roles_for_strangers(shards: Shards, roles: list[str], split: str) -> list[str]:
    """In a set that is tested in folds, every photo is a test photo for such a model."""
    if split == "test" and "test" not in roles and _has_folds(shards):
        return ["test"] * len(roles)
    return roles


def _has_folds(shards: Shards) -> bool:
    return shards.kind == SCALE_MAPS and bool(folds_of(shards))


def described(shards: Shards, split: str) -> str:
    """A split's samples in a message, such as "test photos in shards/a"."""
    samples = f"{'photos' if shards.kind == SCALE_MAPS else 'frames'} in {shards.folder}"
    return samples if split == ALL else f"{split} {samples}"


def samples_of_split(shards: Shards, roles: Sequence[str], split: str, remedy: str = "") -> Subset[Any]:
    """The samples whose entry in `roles` is `split`. There must be some."""
    if split == ALL:
        return Subset(shards, list(range(len(shards))))
    if split not in roles:
        remedy = remedy or f"Give --split {' or '.join(sorted(set(roles)))}"
        raise GtbuildError(f"{shards.folder} has no {split} photos for this run. {remedy}.")
    return with_role(shards, roles, split)


def score_all(score: Callable[[Any], Row], samples: Sequence[object], reporter: Reporter) -> list[Row]:
    keep_freed_memory()
    rows = []
    with reporter.progress("Counting", len(samples)) as advance:
        for sample in samples:
            rows.append(score(sample))
            advance(1)
    return rows
