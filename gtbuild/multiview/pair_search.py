"""Searching for the homography between two cameras whose heads nobody has paired.

This is RANSAC on tracks. A track of each camera, present at the same time, may be one person. Two such
guesses give enough pairs of heads for a homography. The few homographies that explain most of the other
heads are then refined, by pairing each head with its nearest and fitting again.
"""

from dataclasses import dataclass

import numpy as np

from gtbuild.multiview.camera_tracks import CameraTracks
from gtbuild.multiview.evidence import NOISE_LEVELS_PX, SEEN_SHARE, nearest_heads, pair_likelihoods

_POINTS_PER_TRACK = 5
_SHORTEST_WALK_PX = 15  # Somebody who stands still gives one point, which is too little.
_SAMPLES_PER_BATCH = 4000
_MOST_BATCHES = 40
_SEARCH_HEADS = 600
_POLISH_HEADS = 4000
_MOST_STEPS = 40
_WIDE_STEPS = 3  # The first steps of a refinement allow twice the noise, to reach pairs further off.
_SMALLEST_GAIN = 0.003  # In evidence per head.
_FEWEST_PAIRS = 8
_SMALLEST_DEPTH = 1e-4  # Relative to H. A head on the horizon would otherwise have an infinite variance.
_PAIRED_SAMPLES = 100
_REWEIGHTING_STEPS = 8
_WRONG_PAIR_DENSITY = 1e-5  # Per square pixel: a head of a wrong pair may be anywhere in the picture.


@dataclass(frozen=True)
class Effort:
    """How hard a search tries. It tests homographies on a few heads first, and the best on more."""

    # With n and m heads in a frame, about one sample in n * m pairs both of its tracks rightly.
    right_samples: int
    first_stage: tuple[int, int]  # How many heads are used, and how many homographies go on.
    second_stage: tuple[int, int]


QUICK = Effort(right_samples=16, first_stage=(24, 300), second_stage=(160, 5))
THOROUGH = Effort(right_samples=128, first_stage=(48, 300), second_stage=(400, 10))


@dataclass(frozen=True)
class Overlap:
    """A homography between two cameras, in the pixels of their `CameraTracks`."""

    H_i_to_j: np.ndarray
    noise_level: int  # An index into `NOISE_LEVELS_PX`.
    evidence: float  # The mean over camera i's heads.


NO_OVERLAP = Overlap(np.diag([1.0, 1.0, -1.0]), 0, 0.0)  # Every head lands behind camera j.


class PairSearch:
    """Homographies from the `source` camera to the `target` camera. The same tracks give the same result."""

    def __init__(self, source: CameraTracks, target: CameraTracks) -> None:
        self.source = source
        self.target = target
        self._random = np.random.default_rng(0)
        self._candidates = target.heads_in(source.frame)
        has_candidates = self._candidates[:, 0] < self._candidates[:, 1]
        self._shuffled_heads = self._random.permutation(np.flatnonzero(has_candidates))

    def search(self, effort: Effort = QUICK) -> Overlap:
        """The best homography that sampling finds. It may be no better than chance."""
        if not len(self._shuffled_heads):
            return NO_OVERLAP
        crowds = [np.diff(camera.frame_starts)[camera.frame].mean() for camera in (self.source, self.target)]
        samples = effort.right_samples * np.prod(crowds)
        batches = min(int(np.ceil(samples / _SAMPLES_PER_BATCH)), _MOST_BATCHES)
        promising = [self._best_of(self._sample_homographies(), *effort.first_stage) for _ in range(batches)]
        finalists = self._best_of(np.concatenate(promising), *effort.second_stage)
        refined = [self._refine(H, _SEARCH_HEADS) for H in finalists]
        return self.polish([_best(refined).H_i_to_j])

    def polish(self, homographies: list[np.ndarray]) -> Overlap:
        """The best that refining these homographies gives."""
        return _best([self._refine(H, _POLISH_HEADS) for H in homographies])

    def fit_pairs(self, source_heads: np.ndarray, target_heads: np.ndarray) -> Overlap:
        """The homography of heads that are paired, most of them rightly. Its evidence is their mean."""
        chosen = self._random.permutation(len(source_heads))[:_SEARCH_HEADS]
        source_heads = source_heads[chosen]
        target_heads = target_heads[chosen]
        source_xy = self.source.points_xy[source_heads]
        target_xy = self.target.points_xy[target_heads]

        def odds(H: np.ndarray, level: int) -> np.ndarray:
            return pair_likelihoods(H, source_xy, target_xy, NOISE_LEVELS_PX[level]) / _WRONG_PAIR_DENSITY

        def scored(H: np.ndarray) -> Overlap:
            evidence = [np.log1p(odds(H, level)).mean() for level in range(len(NOISE_LEVELS_PX))]
            return Overlap(H, int(np.argmax(evidence)), float(max(evidence)))

        samples = self._random.integers(len(chosen), size=(_PAIRED_SAMPLES, _FEWEST_PAIRS))
        normal, centre = self._normal_equations(source_heads[samples], target_heads[samples])
        best = _best([scored(H) for H in self._solve(normal, centre)])
        for _ in range(_REWEIGHTING_STEPS):
            pair_odds = odds(best.H_i_to_j, best.noise_level)
            refitted = scored(
                self._fit(best.H_i_to_j, source_heads, target_heads, pair_odds / (1 + pair_odds))
            )
            if refitted.evidence <= best.evidence:
                break
            best = refitted
        return best

    def partners(self, overlap: Overlap) -> tuple[np.ndarray, np.ndarray]:
        """For every source head, its nearest target head (-1 outside the overlap) and its evidence."""
        nearest, evidence = self._nearest(overlap.H_i_to_j[None], np.arange(len(self.source.frame)))
        return nearest[0], evidence[0, :, overlap.noise_level]

    def _nearest(self, homographies: np.ndarray, heads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return nearest_heads(
            np.ascontiguousarray(homographies),
            self.source.points_xy[heads],
            self._candidates[heads],
            self.target.points_xy,
            self.target.chance_density,
            self.target.field_of_view,
        )

    def _best_of(self, homographies: np.ndarray, heads: int, keep: int) -> np.ndarray:
        """The `keep` best at each level of noise but the finest, which no rough homography reaches."""
        _, evidence = self._nearest(homographies, self._shuffled_heads[:heads])
        ranking = np.argsort(-evidence[..., 1:].sum(axis=1), axis=0, kind="stable")  # (K, levels - 1)
        return homographies[np.unique(ranking[:keep])]

    def _sample_homographies(self) -> np.ndarray:
        """(K, 3, 3), each fitted to two random pairs of tracks."""
        source_heads, target_heads = self._sample_track_pairs()  # (pairs, points)
        if len(source_heads) < 2:
            return np.empty((0, 3, 3))
        normal, centre = self._normal_equations(source_heads, target_heads)
        first, second = self._random.integers(len(source_heads), size=(2, _SAMPLES_PER_BATCH))
        return self._solve(normal[first] + normal[second], centre[first] + centre[second])

    def _normal_equations(
        self, source_heads: np.ndarray, target_heads: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For (K, n) pairs of heads: (K, 9, 9) matrices for least squares, and (K, 3) mean sources."""
        equations = self._equations(source_heads, target_heads).reshape(len(source_heads), -1, 9)
        return equations.transpose(0, 2, 1) @ equations, self.source.standard_xy1[source_heads].mean(axis=1)

    def _solve(self, normal: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """(K, 3, 3) by least squares. A positive denominator at the centre rules out the zero matrix."""
        constraint = np.zeros((len(normal), 9, 1))
        constraint[:, 6:, 0] = centre
        entries = np.linalg.solve(normal + 1e-9 * np.eye(9), constraint)[..., 0]
        return self._in_pixels(entries / np.linalg.norm(entries, axis=1, keepdims=True))

    def _sample_track_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Heads along random pairs of moving tracks, at the same moments in both cameras."""
        source_head = self._random.choice(self._shuffled_heads, _SAMPLES_PER_BATCH)
        target_head = self._random.integers(*self._candidates[source_head].T)
        source_life = self.source.lifetime[source_head]
        target_life = self.target.lifetime[target_head]
        first = np.maximum(source_life[:, 0], target_life[:, 0])
        last = np.minimum(source_life[:, 1], target_life[:, 1])
        # Every second pair uses a random part of its time, since a long track may jump to another person.
        now = self.source.frame[source_head]
        part = np.where(np.arange(len(now)) % 2, self._random.random(len(now)), 1)
        frames = np.linspace(now - part * (now - first), now + part * (last - now), _POINTS_PER_TRACK, axis=1)
        frames = frames.round().astype(int)
        source_heads = self.source.head_at(source_head[:, None], frames)
        target_heads = self.target.head_at(target_head[:, None], frames)
        missed = (source_heads < 0) | (target_heads < 0)
        source_heads = np.where(missed, source_head[:, None], source_heads)
        target_heads = np.where(missed, target_head[:, None], target_heads)
        source_walk_px = np.ptp(self.source.points_xy[source_heads], axis=1).max(axis=1)
        target_walk_px = np.ptp(self.target.points_xy[target_heads], axis=1).max(axis=1)
        moving = np.minimum(source_walk_px, target_walk_px) > _SHORTEST_WALK_PX
        return source_heads[moving], target_heads[moving]

    def _refine(self, H: np.ndarray, head_count: int) -> Overlap:
        """Pair and fit in turn, until two steps in a row gain nothing."""
        heads = self._shuffled_heads[:head_count]
        best = NO_OVERLAP
        if not len(heads):
            return best
        best_evidence = -np.inf
        idle_steps = 0
        for step in range(_MOST_STEPS):
            (nearest,), (evidence,) = self._nearest(H[None], heads)
            means = evidence.mean(axis=0)
            level = int(means.argmax())
            idle_steps = 0 if means[level] > best_evidence + _SMALLEST_GAIN else idle_steps + 1
            if means[level] > best_evidence:
                best_evidence = float(means[level])
                best = Overlap(H, level, best_evidence)
            if step < _WIDE_STEPS:
                level = min(level + 1, len(NOISE_LEVELS_PX) - 1)
            # The chance that the nearest head is the same person.
            weights = np.where(nearest >= 0, 1 - (1 - SEEN_SHARE) / np.exp(evidence[:, level]), 0)
            paired = weights > 1 - SEEN_SHARE
            if idle_steps == 2 or np.count_nonzero(paired) < _FEWEST_PAIRS:
                break
            H = self._fit(H, heads[paired], nearest[paired], weights[paired])
        return best

    def _fit(
        self, H: np.ndarray, source_heads: np.ndarray, target_heads: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """One step of weighted least squares on the Sampson distances, whose scaling comes from H."""
        source_xy = self.source.points_xy[source_heads]
        target_xy = self.target.points_xy[target_heads]
        depth = np.abs(source_xy @ H[2, :2] + H[2, 2])  # (N,)
        depth = np.maximum(depth, _SMALLEST_DEPTH * np.abs(H[:2, :2]).max())
        jacobian = (H[:2, :2] - target_xy[:, :, None] * H[2, :2]) / depth[:, None, None]  # (N, 2, 2)
        covariance = jacobian @ jacobian.transpose(0, 2, 1) + np.eye(2)
        pixels_per_unit = 1 / self.target.to_standard.diagonal()[:2, None]
        equations = self._equations(source_heads, target_heads) * pixels_per_unit / depth[:, None, None]
        weighted = np.linalg.solve(covariance, equations) * weights[:, None, None]  # (N, 2, 9)
        _, vectors = np.linalg.eigh(equations.reshape(-1, 9).T @ weighted.reshape(-1, 9))
        fitted = self._in_pixels(vectors[:, 0])
        return fitted if np.median(source_xy @ fitted[2, :2] + fitted[2, 2]) > 0 else -fitted

    def _equations(self, source_heads: np.ndarray, target_heads: np.ndarray) -> np.ndarray:
        """(..., 2, 9): each pair's two linear equations for the entries of H, in standard coordinates."""
        source = self.source.standard_xy1[source_heads]
        target = self.target.standard_xy1[target_heads]
        equations = np.zeros((*source_heads.shape, 2, 9))
        equations[..., 0, 0:3] = source
        equations[..., 1, 3:6] = source
        equations[..., 6:9] = -target[..., :2, None] * source[..., None, :]
        return equations

    def _in_pixels(self, entries: np.ndarray) -> np.ndarray:
        """From (..., 9) entries in standard coordinates to (..., 3, 3) homographies in pixels."""
        standard = entries.reshape(*entries.shape[:-1], 3, 3)
        return np.linalg.inv(self.target.to_standard) @ standard @ self.source.to_standard


def _best(overlaps: list[Overlap]) -> Overlap:
    return max([NO_OVERLAP, *overlaps], key=lambda overlap: overlap.evidence)
