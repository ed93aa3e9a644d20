"""Where every camera saw every person, over a scene's frames."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gtbuild.multiview.geometry import normalise
from gtbuild.multiview.pair import PairFit, fit_robustly


@dataclass
class Tracks:
    """V cameras' heads over T frames. Each of the P columns is one person in one frame."""

    heads: np.ndarray  # (V, P, 2) normalised, NaN where unseen.
    frame: np.ndarray  # (P,)
    person: np.ndarray  # (P,)
    frames: int  # T
    shape_hw: tuple[int, int]
    _fits: dict[tuple[int, int, bytes], PairFit] = field(default_factory=dict)

    def fit(self, i: int, j: int, frames: np.ndarray) -> PairFit:
        """The robust fit of cameras i and j over a (T,) mask of frames. Each is computed once."""
        if i > j:
            fit = self.fit(j, i, frames)
            return PairFit(fit.status, fit.pairs, fit.matrices[::-1], fit.residuals_px[::-1])
        key = (i, j, np.packbits(frames).tobytes())
        if key not in self._fits:
            columns = slice(None) if frames.all() else frames[self.frame]
            self._fits[key] = fit_robustly(self.heads[i][columns], self.heads[j][columns], self.shape_hw)
        return self._fits[key]

    def shared(self, i: int, j: int, frames: np.ndarray) -> np.ndarray:
        """The columns that both cameras see within a mask of frames."""
        return np.flatnonzero(np.isfinite(self.heads[i, :, 0] + self.heads[j, :, 0]) & frames[self.frame])


def align_people(
    points_xy: Sequence[np.ndarray], person_ids: Sequence[np.ndarray], shape_hw: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return one frame's (P,) people, and their (V, P, 2) normalised heads with NaN where unseen."""
    people = np.unique(np.concatenate(person_ids))
    heads = np.full((len(points_xy), len(people), 2), np.nan)
    for view, (points, ids) in enumerate(zip(points_xy, person_ids, strict=True)):
        heads[view, np.searchsorted(people, ids)] = normalise(points, shape_hw)
    return people, heads


def join_frames(
    frames: Sequence[tuple[Sequence[int], np.ndarray, np.ndarray]], cameras: int, shape_hw: tuple[int, int]
) -> Tracks:
    """Join the results of `align_people`, each led by the numbers of the frame's cameras."""
    frame = np.repeat(np.arange(len(frames)), [len(people) for _, people, _ in frames])
    heads = np.full((cameras, len(frame), 2), np.nan)
    start = 0
    for camera_numbers, people, frame_heads in frames:
        heads[list(camera_numbers), start : start + len(people)] = frame_heads
        start += len(people)
    person = np.concatenate([people for _, people, _ in frames])
    return Tracks(heads, frame, person, len(frames), shape_hw)
