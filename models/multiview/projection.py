"""The projection layer: bringing one view's maps onto another through a homography.

P is a number of camera pairs. Coordinates are normalised, from -1 to 1.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from gtbuild.multiview.geometry import OUTSIDE

_LEAST_DEPTH = 1e-6


def cell_centres(shape_hw: Sequence[int], device: torch.device) -> Tensor:
    """(h, w, 3): x, y and 1."""
    y, x = ((2 * torch.arange(side, device=device) + 1) / side - 1 for side in shape_hw)
    return F.pad(torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=-1), (0, 1), value=1.0)


def rays(H_i_to_j: Tensor, shape_hw: Sequence[int]) -> Tensor:
    """(P, h, w, 3): view i's cell centres in view j's homogeneous coordinates. `H_i_to_j` is (P, 3, 3)."""
    with torch.autocast(H_i_to_j.device.type, enabled=False):  # 16 bits would be off by pixels.
        centres = cell_centres(shape_hw, H_i_to_j.device).flatten(0, 1)  # (h x w, 3)
        return (centres @ H_i_to_j.float().mT).unflatten(1, tuple(shape_hw))


def landing_points(rays_in_j: Tensor) -> Tensor:
    """(..., 2) points of (..., 3) rays. Those behind camera j land far outside its picture."""
    depth = rays_in_j[..., 2:]
    points = (rays_in_j[..., :2] / depth.clamp(min=_LEAST_DEPTH)).clamp(OUTSIDE, -OUTSIDE)
    return points.masked_fill(depth <= _LEAST_DEPTH, OUTSIDE)


def project(maps_j: Tensor, H_i_to_j: Tensor) -> Tensor:
    """The paper's projection: (P, C, h, w) maps onto view i, with zeros where view j does not look."""
    grid = landing_points(rays(H_i_to_j, maps_j.shape[2:]))
    return F.grid_sample(maps_j.float(), grid, align_corners=False)
