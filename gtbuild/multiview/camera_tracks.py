"""One camera's heads over time, as a tracker reports them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import cv2
import numpy as np
from scipy.spatial import KDTree

from gtbuild.multiview.evidence import NOISE_LEVELS_PX, WIDTH_PX

_LONGEST_GAP = 10  # Frames. An id that returns later may be another person.
_NEIGHBOURS = 4  # The crowd's density around a head is measured out to this neighbour.
_SMOOTHING_FRAMES = 3  # On each side.
_JUMP = 4.0  # A head this many times further than usual from its neighbours in time is at a jump.
_LONGEST_STEP = 0.5  # Of the usual distance between two people.


@dataclass(frozen=True)
class CameraTracks:
    """N heads in the order of their frames. A track is one person's heads in this camera."""

    points_xy: np.ndarray  # (N, 2), in a picture that is `WIDTH_PX` wide.
    frame: np.ndarray  # (N,)
    track: np.ndarray  # (N,), numbered from 0.
    given_id: np.ndarray  # (N,), as in the labels.
    frames: int
    shape_hw: tuple[int, int]

    @classmethod
    def from_frames(
        cls, points_xy: Sequence[np.ndarray], track_ids: Sequence[np.ndarray], shape_hw: tuple[int, int]
    ) -> Self:
        """From each frame's (n, 2) heads, which lie in a picture of `shape_hw`, and their (n,) ids."""
        zoom = WIDTH_PX / shape_hw[1]
        frame = np.repeat(np.arange(len(points_xy)), [len(points) for points in points_xy])
        ids = np.concatenate(track_ids)
        order = np.lexsort((frame, ids))
        starts_track = np.ones(len(ids), bool)
        starts_track[1:] = (np.diff(ids[order]) != 0) | (np.diff(frame[order]) > _LONGEST_GAP)
        track = np.empty(len(ids), np.int64)
        track[order] = np.cumsum(starts_track) - 1
        zoomed_xy = np.concatenate(points_xy).astype(np.float64) * zoom
        zoomed_hw = (int(shape_hw[0] * zoom) + 1, WIDTH_PX + 1)  # With room for rounding.
        return cls(zoomed_xy, frame, track, ids, len(points_xy), zoomed_hw)

    def smoothed(self) -> Self:
        """Each head averaged with its track's earlier and later ones. That removes a tracker's jitter."""
        heads = np.arange(len(self.frame))
        total_xy = self.points_xy.copy()
        count = np.ones(len(heads))
        for offset in range(1, _SMOOTHING_FRAMES + 1):
            # Only both together are used, so that a walker's mean stays in place.
            before = self.head_at(heads, self.frame - offset)
            after = self.head_at(heads, self.frame + offset)
            middle_xy = (self.points_xy[before] + self.points_xy[after]) / 2
            off_px = np.linalg.norm(middle_xy - self.points_xy, axis=1)
            usable = (before >= 0) & (after >= 0)
            if usable.any():
                usable &= off_px <= _JUMP * np.median(off_px[usable])
            total_xy[usable] += 2 * middle_xy[usable]
            count[usable] += 2
        return replace(self, points_xy=total_xy / count[:, None])

    def between(self, first: int, end: int) -> Self:
        """The tracks from frame `first` up to frame `end`."""
        heads = slice(self.frame_starts[first], self.frame_starts[end])
        return replace(
            self,
            points_xy=self.points_xy[heads],
            frame=self.frame[heads] - first,
            track=self.track[heads],
            given_id=self.given_id[heads],
            frames=end - first,
        )

    def out_of_step(self, shift: int) -> Self:
        """The same tracks, played backwards from another frame, so that they match no other camera."""
        frame = (shift - self.frame) % self.frames
        order = np.argsort(frame, kind="stable")
        # The track that the jump cuts becomes two.
        _, track = np.unique(2 * self.track + (self.frame > shift), return_inverse=True)
        return replace(
            self,
            points_xy=self.points_xy[order],
            frame=frame[order],
            track=track[order],
            given_id=self.given_id[order],
        )

    @cached_property
    def frame_starts(self) -> np.ndarray:
        """(T + 1,): the heads of frame t are those from `frame_starts[t]` up to `frame_starts[t + 1]`."""
        return np.searchsorted(self.frame, np.arange(self.frames + 1))

    @cached_property
    def lifetime(self) -> np.ndarray:
        """(N, 2): the first and the last frame of each head's track."""
        keys, _ = self._by_track_and_frame
        first = keys[np.searchsorted(keys, self.track * self.frames)]
        last = keys[np.searchsorted(keys, (self.track + 1) * self.frames) - 1]
        return np.column_stack([first, last]) % self.frames

    def head_at(self, head: np.ndarray, frame: np.ndarray) -> np.ndarray:
        """The head of the same track in another frame, or -1. The arguments broadcast."""
        keys, heads = self._by_track_and_frame
        wanted = self.track[head] * self.frames + frame
        place = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        found = (keys[place] == wanted) & (frame >= 0) & (frame < self.frames)
        return np.where(found, heads[place], -1)

    @cached_property
    def follows_people(self) -> bool:
        """Whether an id stays on one person. Ids that are given anew in each frame jump about."""
        heads = np.arange(len(self.frame))
        _, in_track_order = self._by_track_and_frame
        continues = np.diff(self.track[in_track_order]) == 0
        if np.count_nonzero(continues) < len(heads) / 4:
            return False
        steps_px = np.linalg.norm(np.diff(self.points_xy[in_track_order], axis=0), axis=1)[continues]
        others = np.random.default_rng(0).permutation(heads)
        distances_px = np.linalg.norm(self.points_xy - self.points_xy[others], axis=1)
        return bool(np.median(steps_px) <= _LONGEST_STEP * np.median(distances_px))

    def heads_in(self, frames: np.ndarray) -> np.ndarray:
        """(N, 2): for each of N frames, its first head and the one after its last."""
        return np.column_stack([self.frame_starts[frames], self.frame_starts[frames + 1]])

    @cached_property
    def crowd_density(self) -> np.ndarray:
        """(N,): heads per square pixel around each head, in its own frame."""
        # One tree serves all frames, when a third axis puts them further apart than any two heads.
        frames_apart = np.column_stack([self.points_xy, self.frame * float(sum(self.shape_hw))])
        distances, _ = KDTree(frames_apart).query(frames_apart, [_NEIGHBOURS + 1])
        radius_px = np.clip(distances[:, 0], NOISE_LEVELS_PX[0], WIDTH_PX / 2)
        return _NEIGHBOURS / (np.pi * radius_px**2)

    @cached_property
    def chance_density(self) -> np.ndarray:
        """(N, levels): heads per square pixel that a wrong homography would meet at each head.

        Such a homography meets many heads in a dense group, and also where people always stand or walk.
        """
        columns, rows = self.points_xy.astype(int).T
        heads_per_frame = np.zeros(self.shape_hw, np.float32)
        np.add.at(heads_per_frame, (rows, columns), 1 / len(np.unique(self.frame)))
        usual = [cv2.GaussianBlur(heads_per_frame, (0, 0), noise)[rows, columns] for noise in NOISE_LEVELS_PX]
        return np.maximum(np.column_stack(usual), self.crowd_density[:, None])

    @cached_property
    def field_of_view(self) -> np.ndarray:
        """(H, W) bool: where this camera reports heads."""
        visited = np.zeros(self.shape_hw, np.uint8)
        cv2.fillConvexPoly(visited, cv2.convexHull(self.points_xy.astype(np.int32)), 1)
        return visited > 0

    @cached_property
    def to_standard(self) -> np.ndarray:
        """(3, 3): shifts and scales the heads to a mean of 0 and a spread of 1, which keeps fits stable."""
        mean_x, mean_y = self.points_xy.mean(axis=0)
        spread_x, spread_y = np.maximum(self.points_xy.std(axis=0), 1)
        return np.array([[1, 0, -mean_x], [0, 1, -mean_y], [0, 0, 1]]) / [[spread_x], [spread_y], [1]]

    @cached_property
    def standard_xy1(self) -> np.ndarray:
        """(N, 3): the heads after `to_standard`, in homogeneous coordinates."""
        return np.column_stack([self.points_xy, np.ones(len(self.frame))]) @ self.to_standard.T

    @cached_property
    def _by_track_and_frame(self) -> tuple[np.ndarray, np.ndarray]:
        """Sorted keys of track and frame, and the head of each."""
        keys = self.track * self.frames + self.frame
        heads = np.argsort(keys)
        return keys[heads], heads


def same_id_heads(source: CameraTracks, target: CameraTracks) -> np.ndarray:
    """(2, pairs): the heads of the two cameras that have one id in one frame."""
    _, person = np.unique(np.concatenate([source.given_id, target.given_id]), return_inverse=True)
    keys = person * source.frames + np.concatenate([source.frame, target.frame])
    source_keys, target_keys = np.split(keys, [len(source.frame)])
    _, source_heads, target_heads = np.intersect1d(source_keys, target_keys, return_indices=True)
    return np.stack([source_heads, target_heads])
