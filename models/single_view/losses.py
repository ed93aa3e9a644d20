"""Losses on density maps (B, 1, h, w). Each is a mean over the batch, in heads per `UNIT_AREA_PX`.

A new loss is a function here, a line in `LOSSES`, and its name in `BaseRecipe.loss`.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from gtbuild_models.density_network import UNIT_AREA_PX, Prediction
from gtbuild_models.single_view.recipe import SingleViewRecipe

COUNTING_CELL_PX = 32
WIDE_COUNTING_CELL_PX = 128
_USUAL_DENSITY = 0.2  # A crop of about this density has the weight 1.
_THIN_DENSITY = 0.02  # All crops that are much emptier than this weigh the same.
_DENSITY_FLOOR = 1e-3  # It keeps the logarithm finite on empty cells.


def euclidean_loss(density: Tensor, target: Tensor, _cell_px: int) -> Tensor:
    return F.mse_loss(density, target)


def pyramid_loss(
    density: Tensor, target: Tensor, cell_px: int, counting_cell_px: int = COUNTING_CELL_PX
) -> Tensor:
    """The mean error over ever coarser grids, each with cells of twice the side.

    Small cells hold a fraction of a head. There an absolute error is least for an empty map, so they
    take the Poisson deviance, which is least at the true mean. Large cells take what MAE measures.
    """
    errors = []
    while True:
        error_of = F.l1_loss if cell_px >= counting_cell_px else _poisson_deviance
        errors.append(error_of(density, target))
        if density.shape[-1] % 2:
            return torch.stack(errors).mean()
        density = F.avg_pool2d(density, 2)
        target = F.avg_pool2d(target, 2)
        cell_px *= 2


def _poisson_deviance(density: Tensor, target: Tensor) -> Tensor:
    ratio = (target + _DENSITY_FLOOR) / (density + _DENSITY_FLOOR)
    return (density - target + (target + _DENSITY_FLOOR) * ratio.log()).mean()


LOSSES: dict[str, Callable[[Tensor, Tensor, int], Tensor]] = {
    "euclidean": euclidean_loss,
    "pyramid": pyramid_loss,
    # Where heads are large and few, even cells of 64 px mostly hold a fraction of one.
    "poisson": partial(pyramid_loss, counting_cell_px=WIDE_COUNTING_CELL_PX),
}


def in_network_units(bands: Tensor, stride: int) -> Tensor:
    """The sum of (B, n, h, w) maps of heads per cell, as (B, 1, h, w) in the networks' unit."""
    return bands.sum(dim=1, keepdim=True) * (UNIT_AREA_PX / stride**2)


def crop_weights(density: Tensor, sparse_power: float) -> Tensor:
    """(B, 1, 1, 1): more for crops with few heads, which would otherwise hardly matter beside dense ones.

    The weights follow the prediction. Weights that fell with the labelled count would favour low counts.
    """
    mean_density = density.detach().mean(dim=(1, 2, 3), keepdim=True)
    return (_USUAL_DENSITY / (mean_density + _THIN_DENSITY)) ** sparse_power


def density_losses(
    prediction: Prediction, bands: Tensor, stride: int, recipe: SingleViewRecipe
) -> dict[str, Tensor]:
    """The final map against all heads, plus the mean over branches of each against its own bands.

    `bands` is (B, 4, h, w) heads per cell of `stride` pixels.
    """
    loss_of = LOSSES[recipe.loss]
    weights = crop_weights(prediction.density, recipe.sparse_power)
    final = loss_of(weights * prediction.density, weights * in_network_units(bands, stride), stride)
    if not prediction.branches:
        return {"loss": final}
    branch_losses = []
    for density, own_bands in prediction.branches:
        target = in_network_units(bands[:, min(own_bands) : max(own_bands) + 1], stride)  # They are adjacent.
        factor = bands.shape[-1] // density.shape[-1]
        branch_losses.append(loss_of(density, F.avg_pool2d(target, factor), stride * factor))
    branches = torch.stack(branch_losses).mean()
    return {"loss": final + recipe.band_weight * branches, "loss_final": final, "loss_bands": branches}
