"""Localisation scores: found heads are matched one to one with labelled heads."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree

# The rules by name. "head" is NWPU-Crowd's: within half the diagonal of the labelled head's box.
RULES = ("4px", "8px", "head")
MAIN_RULE = "8px"
_HALF_DIAGONAL = math.sqrt(2) / 2  # Of a square with side 1.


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
