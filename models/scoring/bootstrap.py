"""How much of a difference between two scores could be luck: a paired bootstrap."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

RESAMPLES = 4000
CONFIDENCE = 0.95
POWERS = {"mae": 1, "rmse": 2}  # Each is the root of the mean of this power of the absolute errors.


class Difference(NamedTuple):
    value: float
    low: float
    high: float


def independent_units(sequences: Sequence[str | None]) -> np.ndarray:
    """(N,) the unit, counted from 0, with which each sample is drawn. `sequences` names each one's video.

    Neighbouring frames have nearly the same error, so drawing them one by one would give too narrow an
    interval. A video of n frames is drawn in blocks of about the root of n. A still is its own unit.
    """
    frames_of = defaultdict(list)
    for index, sequence in enumerate(sequences):
        frames_of[sequence].append(index)
    blocks = [np.array([index]) for index in frames_of.pop(None, [])]
    for frames in frames_of.values():
        blocks += np.array_split(frames, math.ceil(math.sqrt(len(frames))))
    units = np.empty(len(sequences), int)
    for unit, block in enumerate(blocks):
        units[block] = unit
    return units


def paired_difference(
    errors: np.ndarray, other_errors: np.ndarray, units: np.ndarray, score: str
) -> Difference:
    """One model's score less another's, each a mean over seeds, with its percentile interval.

    The errors are (seeds, N), on the same N samples. Each resample draws the same units for both models,
    and each model's own seeds, with replacement.
    """
    random = np.random.default_rng(0)
    unit_count = units.max() + 1
    draws = random.multinomial(unit_count, np.full(unit_count, 1 / unit_count), RESAMPLES)
    weights = np.vstack([np.ones(unit_count), draws])  # (1 + R, units). The first row is the set as it is.
    sizes = weights @ np.bincount(units)  # (1 + R,)
    power = POWERS[score]
    means = []
    for own_errors in (errors, other_errors):
        seeds = len(own_errors)
        unit_sums = np.array([np.bincount(units, np.abs(row) ** power) for row in own_errors])
        scores = (weights @ unit_sums.T / sizes[:, None]) ** (1 / power)  # (1 + R, seeds)
        drawn_seeds = np.vstack([np.arange(seeds), random.integers(seeds, size=(RESAMPLES, seeds))])
        means.append(np.take_along_axis(scores, drawn_seeds, axis=1).mean(axis=1))
    differences = means[0] - means[1]
    low, high = np.quantile(differences[1:], [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return Difference(float(differences[0]), float(low), float(high))
