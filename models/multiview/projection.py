"""The projection layer: bringing one view's maps onto another through a homography."""

import torch
from torch import Tensor
from torch.nn import functional as F

from gtbuild.multiview.geometry import OUTSIDE


def cell_centres(rows: int, columns: int, like: Tensor) -> Tensor:
    """(rows, columns, 3): x, y and 1, in normalised coordinates."""
    y, x = ((2 * torch.arange(side, device=like.device) + 1) / side - 1 for side in (rows, columns))
    return F.pad(torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=-1), (0, 1), value=1.0)


def rays(H_i_to_j: Tensor, shape: tuple[int, ...]) -> Tensor:
    """(P, rows, columns, 3): view i's cell centres in view j's homogeneous coordinates."""
    with torch.autocast(H_i_to_j.device.type, enabled=False):  # 16 bits would be off by pixels.
        centres = cell_centres(shape[0], shape[1], H_i_to_j)
        return (centres.flatten(0, 1) @ H_i_to_j.float().mT).unflatten(1, centres.shape[:2])


def landing_points(rays_in_j: Tensor) -> Tensor:
    """Points behind camera j land far outside its picture, not mirrored into it."""
    depth = rays_in_j[..., 2:]
    points = (rays_in_j[..., :2] / depth.clamp(min=1e-6)).clamp(OUTSIDE, -OUTSIDE)
    return torch.where(depth > 1e-6, points, OUTSIDE)


def project(maps_j: Tensor, H_i_to_j: Tensor) -> Tensor:
    """P of the paper: (P, C, h, w) maps onto view i, with zeros where view j does not look."""
    grid = landing_points(rays(H_i_to_j, maps_j.shape[2:]))
    return F.grid_sample(maps_j.float(), grid, align_corners=False)
