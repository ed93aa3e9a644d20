"""The paper's binarized matching maps: where in one view the people stand whom another view sees too."""

from collections.abc import Sequence

import numpy as np

from gtbuild.density import map_shape


def matching_maps(
    points_xy: Sequence[np.ndarray],
    person_ids: Sequence[np.ndarray],
    shape_hw: tuple[int, int],
    stride: int,
    head_size_px: float,
) -> dict[str, np.ndarray]:
    """Return `matching` and `unmatched`, both (V, V, h, w) bool, from each view's (N, 2) heads and (N,) ids.

    `[i, j]` marks the heads of view i whose person view j sees, or does not see. Where two marks meet,
    `matching` wins, so the two never contradict each other.
    """
    views = len(points_xy)
    shape = map_shape(shape_hw, stride)
    people = np.unique(np.concatenate(person_ids))
    person_of_head = [np.searchsorted(people, ids) for ids in person_ids]
    sees = np.zeros((views, len(people)), bool)
    for j in range(views):
        sees[j, person_of_head[j]] = True
    matching = np.zeros((views, views, *shape), bool)
    unmatched = np.zeros((views, views, *shape), bool)
    for i in range(views):
        head, row, column = _marked_cells(points_xy[i], shape, stride, head_size_px)
        person = person_of_head[i][head]
        other_view, cell = np.nonzero(sees[:, person])
        matching[i, other_view, row[cell], column[cell]] = True
        unmatched[i][:, row, column] = ~matching[i][:, row, column]
    return {"matching": matching, "unmatched": unmatched}


def _marked_cells(
    points_xy: np.ndarray, shape: tuple[int, int], stride: int, head_size_px: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Head, row and column of the cell that holds each head, and of those whose centre the head covers."""
    radius = head_size_px / 2 / stride  # In cells, as is everything below.
    steps = np.arange(-np.ceil(radius), np.ceil(radius) + 1)  # (S,)
    x, y = (points_xy.astype(np.float64) / stride).T[..., None, None]  # (N, 1, 1)
    columns = np.floor(x) + steps  # (N, 1, S)
    rows = np.floor(y) + steps[:, None]  # (N, S, 1)
    covered = np.hypot(columns + 0.5 - x, rows + 0.5 - y) <= radius  # (N, S, S)
    own_cell = len(steps) // 2
    covered[:, own_cell, own_cell] = True
    on_map = (rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])
    head, down, across = np.nonzero(covered & on_map)
    return head, rows[head, down, 0].astype(int), columns[head, 0, across].astype(int)
