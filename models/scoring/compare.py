"""Several runs and files of predictions, scored on the same samples."""

import math
import os
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gtbuild.errors import GtbuildError, some_of
from gtbuild.manifest import SCALE_MAPS
from gtbuild.readers.custom.photos import common_length
from gtbuild.shards.reader import Shards
from gtbuild_models.engine.run_folder import FITTED_STEPS, STOPPED_AT, model_files, open_model
from gtbuild_models.evaluation import LISTS, Evaluation, ScoringRequest, unit_of
from gtbuild_models.metrics import Row, column, summarise
from gtbuild_models.scoring.bootstrap import POWERS, independent_units, paired_difference
from gtbuild_models.scoring.cost import measure_cost
from gtbuild_models.scoring.sources import evaluate, is_prediction_file

SCORES = ("mae", "rmse", "nae", "f1", "f1_4px", "f1_head")
_LEAST_UNITS = 5  # With fewer, a bootstrap has too few different resamples to mean anything.


@dataclass
class Competitor:
    """One row of the table: a file, a run, or runs that differ only in their seed."""

    sources: list[Path]
    settings: dict[str, Any] | None  # Without the seed. None for a file.
    seeds: list[int]
    name: str = ""
    evaluations: list[Evaluation] = field(default_factory=list)  # One for each source.

    def rows(self, names: Sequence[str]) -> list[list[Row]]:
        """For each source, its rows of these samples."""
        by_name = [{row["name"]: row for row in evaluation.rows} for evaluation in self.evaluations]
        return [[rows[name] for name in names] for rows in by_name]


@dataclass
class Comparison:
    entries: list[Competitor]
    indices: list[int]  # Of the samples that all were scored on.
    summary: dict[str, Any]


def group_by_seed(sources: Sequence[Path], names: Sequence[str] = ()) -> list[Competitor]:
    """The rows of the table, in the order given. `names` has one name for each row, or none."""
    entries: list[Competitor] = []
    for position, source in enumerate(sources):
        if source.resolve() in [earlier.resolve() for earlier in sources[:position]]:
            raise GtbuildError(f"{source}: is given twice.")
        if is_prediction_file(source):
            entries.append(Competitor([source], None, []))
            continue
        settings, seed = _settings_and_seed(source)
        # The same seed again is another checkpoint or a copy, and no independent run.
        twins = [entry for entry in entries if entry.settings == settings and seed not in entry.seeds]
        if twins:
            twins[0].sources.append(source)
            twins[0].seeds.append(seed)
        else:
            entries.append(Competitor([source], settings, [seed]))
    own_names = _short_names(entries)
    if names and len(names) != len(entries):
        raise GtbuildError(f"Give --name once for each of the {len(entries)} rows: {some_of(own_names, 20)}.")
    for entry, name in zip(entries, names or own_names, strict=True):
        entry.name = name
    return entries


def _settings_and_seed(run: Path) -> tuple[dict[str, Any], int]:
    with open_model(model_files(run)[0], header_only=True) as model:
        settings = dict(model.header["settings"])
        settings["recipe"] = dict(settings["recipe"])
        settings.pop(FITTED_STEPS, None)  # One time budget gives each run a slightly different length.
        settings[STOPPED_AT] = model.header.get(STOPPED_AT)  # A stopped run is no seed of a finished one.
        return settings, settings["recipe"].pop("seed")


def _short_names(entries: Sequence[Competitor]) -> list[str]:
    """Paths below the folder that all share. Seeds of one run are `start*`, or listed if that is unclear."""
    paths = [[os.path.abspath(source) for source in entry.sources] for entry in entries]
    shared = os.path.commonpath([os.path.dirname(path) for own in paths for path in own])
    members = [
        [min(str(source), os.path.relpath(source, shared), key=len) for source in entry.sources]
        for entry in entries
    ]
    everyone = [name for own in members for name in own]
    names = []
    for own in members:
        start = own[0][: common_length(min(own), max(own))]
        is_clear = len(own) > 1 and start and sum(name.startswith(start) for name in everyone) == len(own)
        names.append(f"{start}*" if is_clear else ", ".join(own))
    return names


def compare(entries: list[Competitor], shards: Shards, request: ScoringRequest) -> Comparison:
    for entry in entries:
        for source in entry.sources:
            request.reporter.say(f"Scoring {source}")
            entry.evaluations.append(evaluate(source, shards, request))
    first = entries[0].evaluations[0].summary
    indices = _shared_samples(entries, shards, request)
    samples = [shards[index] for index in indices]
    names = [sample.name for sample in samples]
    is_single_view = shards.kind == SCALE_MAPS
    units = independent_units(
        [sample.sequence if is_single_view else sample.scene.name for sample in samples]
    )
    typical = sorted(samples, key=lambda sample: math.prod(_input_shape(sample)))[len(samples) // 2]
    baseline_errors = _errors(entries[0].rows(names))
    rows = []
    for entry in entries:
        by_seed = entry.rows(names)
        row: Row = {"name": entry.name, "sources": list(map(str, entry.sources)), "seeds": entry.seeds}
        row |= _means_and_spreads([summarise(own) for own in by_seed])
        if entry is not entries[0] and units.max() + 1 >= _LEAST_UNITS:
            for score in POWERS:
                difference = paired_difference(_errors(by_seed), baseline_errors, units, score)
                row[f"{score}_difference"] = difference.value
                row[f"{score}_difference_low"] = difference.low
                row[f"{score}_difference_high"] = difference.high
        if entry.settings:
            row |= measure_cost(model_files(entry.sources[0])[0], typical, request.device)._asdict()
        rows.append(row)
    summary = {
        "data": shards.folder.name,
        "split": first["split"],
        unit_of(first): len(samples),
        "split_size": first["split_size"],
        "cost_input": list(_input_shape(typical)),
        "rows": rows,
        "notes": list(_notes(entries, too_few=units.max() + 1 < _LEAST_UNITS)),
    }
    return Comparison(entries, indices, summary)


def _shared_samples(entries: Sequence[Competitor], shards: Shards, request: ScoringRequest) -> list[int]:
    """Scores on different samples cannot be compared. What one may skip, all skip."""
    scored = {
        source: {row["name"] for row in evaluation.rows}
        for entry in entries
        for source, evaluation in zip(entry.sources, entry.evaluations, strict=True)
    }
    shared = set.intersection(*scored.values())
    may_differ = request.skip_seen or request.missing == "skip"
    if not shared or (not may_differ and any(names != shared for names in scored.values())):
        sizes = some_of([f"{source}: {len(names)}" for source, names in scored.items()], 10)
        raise GtbuildError(
            f"These are scored on different photos ({sizes}; in common: {len(shared)}). Compare runs with "
            "the same split and folds, or give --skip-seen to compare them on the photos in common."
        )
    return [index for index, sample in enumerate(shards) if sample.name in shared]


def _input_shape(sample: Any) -> tuple[int, ...]:
    """(views, height, width)"""
    views = getattr(sample, "views", [sample])
    return (len(views), *views[0].shape_hw)


def _errors(by_seed: list[list[Row]]) -> np.ndarray:
    return np.array([column(rows, "error") for rows in by_seed])


def _means_and_spreads(by_seed: list[dict[str, Any]]) -> dict[str, float]:
    """The spread is the sample standard deviation, which one seed does not have."""
    scores = {}
    for name in SCORES:
        if by_seed[0].get(name) is not None:
            values = column(by_seed, name)
            scores[name] = statistics.fmean(values)
            if len(values) > 1:
                scores[f"{name}_sd"] = statistics.stdev(values)
    return scores


def _notes(entries: Sequence[Competitor], too_few: bool) -> Iterator[str]:
    """What a reader of the table must know."""
    if too_few and len(entries) > 1:
        yield "There are too few samples for intervals."
    for entry in entries:
        for key, sentence in LISTS.items():
            listed = {name for evaluation in entry.evaluations for name in evaluation.summary.get(key, ())}
            if listed:
                yield f"{entry.name}: {sentence.format(len(listed))}."
