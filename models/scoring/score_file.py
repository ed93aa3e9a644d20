"""Scoring another program's counts or points with the metrics of our own runs."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gtbuild.errors import GtbuildError, blaming, naming, some_of
from gtbuild.files import spreadsheet_text
from gtbuild.images import read_shape
from gtbuild.manifest import SCALE_MAPS
from gtbuild.points import count_duplicates, move_inside, nearly_inside
from gtbuild.shards.reader import Shards
from gtbuild.shards.samples import Sample
from gtbuild.shards.splits import DEFAULT_VAL_SHARE, assign_roles
from gtbuild_models.data.splits import choose_frames
from gtbuild_models.evaluation import (
    Evaluation,
    ScoringRequest,
    described,
    roles_for_strangers,
    samples_of_split,
    split_for_strangers,
)
from gtbuild_models.metrics import GAME_LEVELS, Row, count_matches, count_row, heads_on_grid, match_columns
from gtbuild_models.scoring.photo_names import NameMatches, PhotoNames
from gtbuild_models.scoring.prediction_file import read_predictions

_NOBODY = np.empty((0, 2))
_MOST_REPEATED_SHARE = 0.4  # A list that was written twice has 0.5.
_MOST_OUTSIDE_SHARE = 0.2
# Another reading of the points is taken for the intended one if it finds this many times as many heads.
_FAR_MORE = 2
_LEAST_MATCHES_TO_TELL = 20
_MATCH_RADIUS_PX = 4.0


class _ExportedFile(NamedTuple):
    name: str  # Below the export's folder.
    path: Path
    split: str


@dataclass
class FilePredictions:
    """A file's predictions for the samples of one split. The keys are indices into the shards."""

    split: str
    split_size: int
    counts: dict[int, float]
    points_xy: dict[int, np.ndarray] | None  # In pixels of the shards' photos.
    left_out: dict[str, list[str]]  # Names, under their key in the summary.
    remarks: list[str]


def evaluate_file(path: Path, shards: Shards, request: ScoringRequest) -> Evaluation:
    found = load_predictions(path, shards, request)
    for remark in found.remarks:
        request.reporter.say(f"{path}: {remark}")
    rows = []
    for index, count in found.counts.items():
        sample = shards[index]
        row = count_row(sample.name, sample.labelled_count, count)
        rows.append(row if found.points_xy is None else row | _point_columns(found.points_xy[index], sample))
    return Evaluation.of(rows, shards, found.split, found.split_size, **found.left_out)


def _point_columns(found_xy: np.ndarray, sample: Sample) -> Row:
    columns: Row = {}
    on_photo_xy = move_inside(found_xy, sample.shape_hw)
    for level in GAME_LEVELS:
        truth = heads_on_grid(sample.points_xy, sample.shape_hw, level)
        columns[f"game{level}"] = float(
            np.abs(heads_on_grid(on_photo_xy, sample.shape_hw, level) - truth).sum()
        )
    return columns | match_columns(found_xy, sample.points_xy, sample.head_sizes)


def load_predictions(path: Path, shards: Shards, request: ScoringRequest) -> FilePredictions:
    exported = _exported_files(request.export, shards) if request.export else {}
    split = split_for_strangers(shards, request)
    roles = roles_for_strangers(shards, _roles(shards, exported), split)
    wanted = samples_of_split(shards, roles, split).indices
    all_names = [sample.name for sample in shards]
    exported_names = {index: file.name for index, file in exported.items()}
    names = PhotoNames(shards.kind, all_names, roles, wanted, exported_names)
    table = read_predictions(path, request.encoding, names.names_a_photo)
    with naming(path):
        matches = names.match(list(table.counts))
        missing = [all_names[index] for index in wanted if index not in matches.written_as]
        _check_complete(matches, missing, f"{len(wanted)} {described(shards, split)}", request)
        scored = [index for index in wanted if index in matches.written_as or request.missing == "zero"]
        written_as = {index: matches.written_as.get(index, "") for index in scored}
        counts = {index: float(table.counts.get(name, 0)) for index, name in written_as.items()}
        left_out = {
            "counted_as_zero" if request.missing == "zero" else "skipped_as_missing": missing,
            "unknown_names": matches.unknown,
            "names_of_other_splits": matches.of_other_splits,
        }
        found = FilePredictions(split, len(wanted), counts, None, left_out, table.remarks)
        if table.points_xy is not None:
            given_xy = {index: table.points_xy.get(name, _NOBODY) for index, name in written_as.items()}
            found.points_xy = _in_shard_pixels(given_xy, shards, exported)
            found.remarks += _check_points(given_xy, found.points_xy, shards)
    return found


def _in_shard_pixels(
    given_xy: dict[int, np.ndarray], shards: Shards, exported: dict[int, _ExportedFile]
) -> dict[int, np.ndarray]:
    """From pixels of the original photos, or of an export's pictures."""
    if shards.kind != SCALE_MAPS:
        raise GtbuildError("holds points. For multi-view shards, give each frame's name,count.")
    found_xy = {}
    for index, points_xy in given_xy.items():
        sample = shards[index]
        given_hw = read_shape(exported[index].path) if index in exported else sample.original_shape_hw
        found_xy[index] = points_xy * np.divide(sample.shape_hw, given_hw)[::-1]
    return found_xy


def _exported_files(folder: Path, shards: Shards) -> dict[int, _ExportedFile]:
    """The rows of an export's count tables, by the index of their sample."""
    tables = sorted(folder.glob("counts_*.csv"))
    if not tables:
        raise GtbuildError(f"{folder}: has no counts_SPLIT.csv. Give the --out folder of `gtbuild export`.")
    index_of = {spreadsheet_text(sample.name): index for index, sample in enumerate(shards)}
    rows = {}
    for table in tables:
        with blaming(table, "an export's table"), open(table, encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                if row["name"] not in index_of:
                    raise GtbuildError(f"is no export of {shards.folder}, which has no {row['name']}.")
                name = row["exported_file"]
                rows[index_of[row["name"]]] = _ExportedFile(name, folder / name, row["split"])
    return rows


def _roles(shards: Shards, exported: dict[int, _ExportedFile]) -> list[str]:
    """The export's splits, or else those of the trainer and of `CropDataset`."""
    roles = [sample.split for sample in shards]
    if exported:
        return [exported[index].split if index in exported else role for index, role in enumerate(roles)]
    if "val" in roles or "train" not in roles:
        return roles
    if shards.kind == SCALE_MAPS:
        held_out = [index for index, role in enumerate(assign_roles(shards)) if role == "val"]
    else:
        held_out = choose_frames(shards, DEFAULT_VAL_SHARE).val.indices
    for index in held_out:
        roles[index] = "val"
    return roles


def _check_complete(matches: NameMatches, missing: list[str], scored: str, request: ScoringRequest) -> None:
    """A score on other photos than a paper's must never pass for the paper's."""
    if not matches.written_as:
        names = some_of(matches.of_other_splits + matches.unknown, 3)
        raise GtbuildError(
            f"names none of the {scored}. It has {names}; they are {some_of(missing, 3)}. "
            "Check --data and --split."
        )
    faults = []
    if matches.unknown and not request.skip_unknown:
        faults.append(
            f"has names that are not in these shards: {some_of(matches.unknown)}. "
            "Check --data, or give --skip-unknown."
        )
    if missing and not request.missing:
        faults.append(
            f"has no row for {len(missing)} of the {scored}: {some_of(missing)}. "
            "Give --missing zero if nobody was found there, or --missing skip to score the others."
        )
    if faults:
        raise GtbuildError("\nIt also ".join(faults))


def _check_points(
    given_xy: dict[int, np.ndarray], found_xy: dict[int, np.ndarray], shards: Shards
) -> list[str]:
    """Refuse points that were plainly meant otherwise, and return remarks on smaller faults.

    `given_xy` are as in the file, and `found_xy` in pixels of the shards. A bad model is not refused.
    """
    total = sum(map(len, given_xy.values()))
    repeated = sum(map(count_duplicates, given_xy.values()))
    outside = 0
    matches = dict.fromkeys(["as read", "swapped", "resized"], 0)
    for index, points_xy in found_xy.items():
        sample = shards[index]
        outside += int((~nearly_inside(points_xy, sample.shape_hw)).sum())
        for reading, read_xy in zip(matches, (points_xy, points_xy[:, ::-1], given_xy[index]), strict=True):
            matches[reading] += count_matches(read_xy, sample.points_xy, _MATCH_RADIUS_PX)
    far_more = max(_FAR_MORE * matches["as read"], _LEAST_MATCHES_TO_TELL)
    wanted = "Give pixels of the original photos, or --export if they are those of an export's pictures."
    if total > 1 and all(np.abs(points_xy).max(initial=0) <= 1 for points_xy in given_xy.values()):
        raise GtbuildError(f"all points lie in [0, 1], like fractions of the photo. {wanted}")
    if matches["swapped"] > far_more:
        raise GtbuildError("the points fit the heads far better as (y, x). Swap the two columns.")
    if matches["resized"] > far_more:
        raise GtbuildError(f"the points fit the heads far better on the shards' resized photos. {wanted}")
    if outside > _MOST_OUTSIDE_SHARE * total:
        raise GtbuildError(f"{outside:,} of {total:,} points are outside their photos. {wanted}")
    if repeated > _MOST_REPEATED_SHARE * total:
        raise GtbuildError(f"{repeated:,} of {total:,} points repeat an earlier one. Was it written twice?")
    oddities = {"lie outside their photos": outside, "repeat an earlier one": repeated}
    return [f"{number:,} points {what}, and are counted" for what, number in oddities.items() if number]
