"""Counting errors, and localisation scores, for which found and labelled heads are matched one to one."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree

from gtbuild_models.rebinning import rebin

GAME_LEVELS = (1, 2, 3)
VALIDATION_SCORES = ("mae", "rmse", "bias", "game1", "game2", "game3", "f1")
# The name of each crowd size, and its least number of heads.
CROWD_SIZES = {"0": 0, "1-100": 1, "101-500": 101, "501-1000": 501, "1001-5000": 1001, "5001+": 5001}

Row = dict[str, Any]  # One photo or frame: its "predicted" and "labelled" count, and other columns.
# The rules by name. "head" is NWPU-Crowd's: within half the diagonal of the labelled head's box.
RULES = ("4px", "8px", "head")
MAIN_RULE = "8px"
_HALF_DIAGONAL = math.sqrt(2) / 2  # Of a square with side 1.


def count_errors(predicted: ArrayLike, labelled: ArrayLike) -> dict[str, float | None]:
    """MAE, RMSE, NAE and the mean signed error of (N,) counts. NAE leaves out empty images, as NWPU does."""
    truth = np.asarray(labelled, float)
    errors = np.asarray(predicted, float) - truth
    relative = np.abs(errors[truth > 0]) / truth[truth > 0]
    return {
        "mae": float(np.abs(errors).mean()),
        "rmse": float(np.sqrt(np.square(errors).mean())),
        "nae": float(relative.mean()) if len(relative) else None,
        "bias": float(errors.mean()),
    }


def count_row(name: str, labelled: int, predicted: float) -> Row:
    return {"name": name, "labelled": labelled, "predicted": predicted, "error": predicted - labelled}


def column(rows: Sequence[Row], name: str) -> list[float]:
    return [row[name] for row in rows]


def summarise(rows: Sequence[Row]) -> dict[str, Any]:
    """The count errors of some rows, the mean of each GAME column, and any localisation scores."""
    games = {name: float(np.mean(column(rows, name))) for name in rows[0] if name.startswith("game")}
    return (
        count_errors(column(rows, "predicted"), column(rows, "labelled")) | games | localisation_scores(rows)
    )


def validation_scores(rows: Sequence[Row]) -> dict[str, float]:
    """The main scores. NAE is not among them, as it may be undefined. Without rows there are none."""
    summary = summarise(rows) if rows else {}
    return {name: summary[name] for name in VALIDATION_SCORES if name in summary}


def errors_by_crowd_size(rows: Sequence[Row]) -> list[dict[str, Any]]:
    groups = []
    for name, (least, limit) in zip(CROWD_SIZES, pairwise([*CROWD_SIZES.values(), np.inf]), strict=True):
        members = [row for row in rows if least <= row["labelled"] < limit]
        if members:
            groups.append({"heads": name, "images": len(members), **summarise(members)})
    return groups


def best_factor(predicted: ArrayLike, labelled: ArrayLike) -> float:
    """The factor on the predictions that gives the least MAE: a weighted median of the ratios."""
    weights = np.maximum(predicted, 1e-9)
    return float(np.quantile(np.divide(labelled, weights), 0.5, weights=weights, method="inverted_cdf"))


def game(
    density: np.ndarray, stride: int, shape_hw: tuple[int, int], points_xy: np.ndarray, level: int
) -> float:
    """GAME(level) of one image: absolute count errors, summed over a 2^level x 2^level grid."""
    truth = heads_on_grid(points_xy, shape_hw, level)
    return float(np.abs(rebin(density, stride, shape_hw, truth.shape) - truth).sum())


def heads_on_grid(points_xy: np.ndarray, shape_hw: tuple[int, int], level: int) -> np.ndarray:
    """How many of some (N, 2) points lie in each cell of GAME's grid."""
    return np.histogram2d(points_xy[:, 1], points_xy[:, 0], 2**level, [(0, side) for side in shape_hw])[0]


def count_matches(found_xy: np.ndarray, true_xy: np.ndarray, radii_px: np.ndarray | float) -> int:
    """The most pairs that can be made of found (M, 2) and true (N, 2) points, each used once.

    A pair is at most the true point's radius apart.
    """
    if not len(found_xy) or not len(true_xy):
        return 0
    neighbours = KDTree(found_xy).query_ball_point(true_xy, radii_px)
    row_starts = np.cumsum([0, *map(len, neighbours)])
    columns = np.concatenate(neighbours).astype(int)
    can_pair = csr_matrix((np.ones(len(columns)), columns, row_starts), (len(true_xy), len(found_xy)))
    return int((maximum_bipartite_matching(can_pair) >= 0).sum())


def match_columns(found_xy: np.ndarray, true_xy: np.ndarray, head_sizes: np.ndarray) -> dict[str, int]:
    """One photo's columns: its numbers of found and true points, and of matches by each rule."""
    radii_px = dict(zip(RULES, (4.0, 8.0, _HALF_DIAGONAL * head_sizes), strict=True))
    matches = {f"matches_{rule}": count_matches(found_xy, true_xy, radii_px[rule]) for rule in RULES}
    return {"found_points": len(found_xy), "true_points": len(true_xy)} | matches


def localisation_scores(rows: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    """Precision, recall and F1 over all heads of the photos, such as `f1_4px`. Plain `f1` is at 8 px.

    Rows without `match_columns` have no such scores.
    """
    if "found_points" not in rows[0]:
        return {}
    found = sum(row["found_points"] for row in rows)
    true = sum(row["true_points"] for row in rows)
    scores = {}
    for rule in RULES:
        matches = sum(row[f"matches_{rule}"] for row in rows)
        suffix = "" if rule == MAIN_RULE else f"_{rule}"
        scores[f"precision{suffix}"] = matches / max(found, 1)
        scores[f"recall{suffix}"] = matches / max(true, 1)
        scores[f"f1{suffix}"] = 2 * matches / max(found + true, 1)
    return scores
