"""Losses that teach a network where each head is, and how large. See docs/sizenet.md.

Each head chooses one cell: the one nearby whose proposal is already the best for it. That cell learns to
propose the head, and all other cells learn to propose nothing. Distances count in head sizes, since a
click on a large head is less exact than one on a small head.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from gtbuild_models.density_network import UNIT_AREA_PX

REACH_CELLS = 3  # A head chooses among the cells this many steps around its own.
CHOICE_RADIUS = 0.5  # In head sizes, but at least one cell.
POSITION_UNIT = 0.25  # In head sizes, but at least half a cell.
POSITION_WEIGHT = 0.25


def proposal_losses(
    proposals: Tensor, points_xy: Tensor, head_sizes: Tensor, stride: int
) -> tuple[Tensor, Tensor]:
    """The losses of the points and of the sizes, each per `UNIT_AREA_PX` of the crops.

    `proposals` is (B, 4, h, w). `points_xy` (B, N, 2) and `head_sizes` (B, N) are in pixels, and padded
    with heads of size 0. Nothing here waits for the device.
    """
    logits, offsets_x, offsets_y, log_sizes = proposals.flatten(2).unbind(dim=1)  # Each is (B, h * w).
    cells, to_head_xy, is_candidate = _candidate_cells(points_xy, head_sizes, proposals.shape[2:], stride)

    def at_candidates(cell_values: Tensor) -> Tensor:
        return cell_values.gather(1, cells.flatten(1)).view_as(cells)  # (B, N, K)

    sizes = head_sizes.clamp(min=1)[..., None]  # (B, N, 1)
    offsets_xy = torch.stack([at_candidates(offsets_x), at_candidates(offsets_y)], dim=-1)
    position_errors = (offsets_xy - to_head_xy).norm(dim=-1) / (POSITION_UNIT * sizes).clamp(min=stride / 2)
    size_errors = (at_candidates(log_sizes) - sizes.log()).abs()

    fitness = F.logsigmoid(at_candidates(logits)) - position_errors
    best = fitness.masked_fill(~is_candidate, -torch.inf).argmax(dim=-1, keepdim=True)  # (B, N, 1)
    has_cell = is_candidate.any(dim=-1, keepdim=True).float()
    is_chosen = torch.zeros_like(logits).scatter_reduce(
        1, cells.gather(2, best)[..., 0], has_cell[..., 0], "amax"
    )

    cross_entropy = F.binary_cross_entropy_with_logits(logits, is_chosen, reduction="sum")
    position_loss = (position_errors.gather(2, best) * has_cell).sum()
    size_loss = (size_errors.gather(2, best) * has_cell).sum()
    unit_areas = logits.numel() * stride**2 / UNIT_AREA_PX
    return (cross_entropy + POSITION_WEIGHT * position_loss) / unit_areas, size_loss / unit_areas


def _candidate_cells(
    points_xy: Tensor, head_sizes: Tensor, map_hw: torch.Size, stride: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The K cells around each head.

    Returns their flat indices (B, N, K), the vectors from their centres to the head (B, N, K, 2), and
    whether the head may choose them (B, N, K): they must be near it, and nearer to no other head.
    """
    height, width = map_hw
    steps = torch.arange(-REACH_CELLS, REACH_CELLS + 1, device=points_xy.device)
    around_xy = (points_xy // stride).long()[:, :, None] + torch.cartesian_prod(steps, steps)
    columns = around_xy[..., 0].clamp(0, width - 1)
    rows = around_xy[..., 1].clamp(0, height - 1)
    cells = rows * width + columns
    to_head_xy = points_xy[:, :, None] - (torch.stack([columns, rows], dim=-1) + 0.5) * stride

    distances = to_head_xy.norm(dim=-1).masked_fill(head_sizes[..., None] == 0, torch.inf)
    to_nearest_head = distances.new_full((len(cells), height * width), torch.inf)
    to_nearest_head.scatter_reduce_(1, cells.flatten(1), distances.flatten(1), "amin")
    is_nearest = distances <= to_nearest_head.gather(1, cells.flatten(1)).view_as(cells)
    is_near = distances < (CHOICE_RADIUS * head_sizes[..., None]).clamp(min=stride)
    return cells, to_head_xy, is_nearest & is_near
