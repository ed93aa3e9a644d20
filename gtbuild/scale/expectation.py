"""Where each head's outline is expected: the evidence on its rings, weighed with the perspective."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gtbuild.scale.perspective import perspective_field
from gtbuild.scale.pyramid import Pyramid
from gtbuild.scale.rings import CANDIDATE_LOG_SIZES, candidate_counts

# (pyramid, points_xy, log_gaps, candidates) -> (candidates, 3, N) scores.
Cue = Callable[[Pyramid, np.ndarray, np.ndarray, int], np.ndarray]
# Small enough for the processor's cache, large enough to hide numpy's cost per call.
HEADS_PER_BATCH = 64
# The cues spread their odds over neighbouring candidates, and so understate their confidence.
SHARPENING = 1.3
# The prior's least value above the perspective's size, against 1 at that size: a head may be near the camera.
FOREGROUND_PRIOR = 0.02
# Keeps exp() away from subnormal numbers, on which processors are slow.
_LOWEST_LOGIT = -50


class Ellipses(NamedTuple):
    """The expected outlines of a photo's heads, from which the segmentation starts."""

    centres_xy: np.ndarray  # (N, 2)
    sizes_px: np.ndarray  # (N,)


def batches(indices: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (indices[start : start + size] for start in range(0, len(indices), size))


def score_candidates(cue: Cue, pyramid: Pyramid, points_xy: np.ndarray, log_gaps: np.ndarray) -> np.ndarray:
    """Return the cue's (candidates, 3, N) scores, with a logit of -inf where a size is ruled out."""
    counts = candidate_counts(log_gaps, pyramid.shape_hw)
    # Heads with as many candidates share a batch. The largest go first, so the last, short batch is cheap.
    order = np.argsort(-counts, kind="stable")
    scores = np.zeros((counts.max(), 3, len(points_xy)), np.float32)
    for start in range(0, len(order), HEADS_PER_BATCH):
        columns = slice(start, start + HEADS_PER_BATCH)
        batch = order[columns]
        candidates = int(counts[batch[0]])
        scores[:candidates, :, columns] = cue(pyramid, points_xy[batch], log_gaps[:, batch], candidates)
    scores = scores.take(np.argsort(order), axis=2)
    scores[:, 0][np.arange(len(scores))[:, None] >= counts] = -np.inf
    return scores


def expect_heads(scores: np.ndarray, points_xy: np.ndarray, neighbours: np.ndarray) -> Ellipses:
    """Combine the cue's scores with what the other heads say. `neighbours` is (N, K) indices."""
    log_sizes = CANDIDATE_LOG_SIZES[: len(scores), None].astype(np.float32)
    logits = SHARPENING * (scores[:, 0] - scores[:, 0].max(axis=0))
    likelihoods = np.exp(np.maximum(logits, _LOWEST_LOGIT))
    likelihoods /= likelihoods.sum(axis=0)
    means = (likelihoods * log_sizes).sum(axis=0)
    variances = (likelihoods * np.square(log_sizes - means)).sum(axis=0)

    field_means, field_variances = perspective_field(points_xy, means, variances, neighbours)
    excess = log_sizes - field_means
    # Student's t with four degrees of freedom: its heavy tails let a clearly seen head differ from the rest.
    prior = (1 + np.square(excess) / (4 * field_variances)) ** -2.5
    prior += np.float32(FOREGROUND_PRIOR) * (excess > 0)
    posterior = likelihoods * prior
    posterior /= posterior.sum(axis=0)

    sizes_px = np.exp((posterior * log_sizes).sum(axis=0), dtype=np.float64)
    steps_xy = (posterior[:, None] * scores[:, 1:]).sum(axis=0).T
    return Ellipses(points_xy + steps_xy * sizes_px[:, None], sizes_px)
