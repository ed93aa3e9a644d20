"""Scores for a head's candidate sizes with no fitted terms: an outline is a ring of strong edges."""

import numpy as np

from gtbuild.scale.pyramid import Pyramid
from gtbuild.scale.rings import CANDIDATE_LOG_SIZES, sample_rings

# Heads under 2.5 px show no outline.
FIRST_CANDIDATE = 4
EDGE_WEIGHT = 3.5
# In grey levels. Smaller colour differences count as none.
CONTRAST_FLOOR = 8
# Heads are about half as large as the gap to the nearest one, give or take a factor of two.
SIZE_IN_GAPS = 0.55
GAP_SPREAD = 0.7


def edge_scores(pyramid: Pyramid, points_xy: np.ndarray, log_gaps: np.ndarray, candidates: int) -> np.ndarray:
    """(candidates, 3, N), as `fitted_scores` gives them. The click is taken as the centre."""
    # A candidate is judged from the three rings inside its outline, and the one outside.
    rings = sample_rings(pyramid, points_xy, FIRST_CANDIDATE - 3, candidates + 1)
    core = rings[:-4].mean(axis=1, keepdims=True)
    within = rings[1:-3]
    inner = rings[2:-2]
    outer = rings[4:]
    edge_strength = _log_contrast(outer, inner)
    distinctness = _log_contrast(outer, core) - _log_contrast(within, core)

    log_sizes = CANDIDATE_LOG_SIZES[FIRST_CANDIDATE:candidates, None]
    misfit = (log_sizes - log_gaps[0] - np.log(SIZE_IN_GAPS)) / GAP_SPREAD
    log_prior = -2.5 * np.log1p(misfit**2 / 4)  # Student's t with four degrees of freedom.

    scores = np.zeros((candidates, 3, len(points_xy)), np.float32)
    scores[:FIRST_CANDIDATE, 0] = -np.inf
    scores[FIRST_CANDIDATE:, 0] = EDGE_WEIGHT * edge_strength + distinctness + log_prior
    return scores


def _log_contrast(ring: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The mean of logs asks for a difference all the way round, rather than one strong one."""
    differences = np.sqrt(np.square(ring - other).sum(axis=2))
    return np.log(differences + CONTRAST_FLOOR).mean(axis=1)
