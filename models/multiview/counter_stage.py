"""Training the single-view counter, from density maps or from counts alone."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor

from gtbuild.shards.frames import View
from gtbuild_models.density_network import UNIT_AREA_PX, DensityNetwork, padded
from gtbuild_models.losses import LOSSES
from gtbuild_models.metrics import game, validation_errors
from gtbuild_models.multiview.counters import count_within
from gtbuild_models.multiview.stage import Setup
from gtbuild_models.multiview.view_crops import CountBatch, DensityBatch, Pictures, ViewCrops
from gtbuild_models.multiview.views import STRIDE, picture_of, region_cells
from gtbuild_models.task import StepResult


def count_loss(errors: Tensor, shared_weight: float) -> Tensor:
    """Equation 1's first sum, as a mean over views, when `shared_weight` is 1.

    The error that a pair of views shares mostly moves the background's level up and down. Only their
    difference tells people from background, so weighing the former less learns much faster.
    """
    apart, shared = torch.var_mean(errors.view(-1, 2), dim=1, correction=0)
    return (apart + shared_weight * shared.square()).mean()


def ranking_loss(nested_counts: Tensor) -> Tensor:
    """Equation 1's second sum, as a mean over views: by how much inner regions outcount outer ones."""
    return (nested_counts[:, None, :] - nested_counts[:, :, None]).triu(1).relu().sum(dim=(1, 2)).mean()


@dataclass
class CounterStage:
    network: DensityNetwork
    setup: Setup
    weak: bool

    def __post_init__(self) -> None:
        # Errors of opposite sign cancel in a view's count, so on a few dozen frames MAE is mostly luck.
        self.criterion = "mae" if self.weak else "game2"

    def batches(self, first_step: int) -> Iterator[DensityBatch | CountBatch]:
        recipe, sigma_px = self.setup.recipe, self.setup.split.train.shards.settings["sigma_px"]
        crops = ViewCrops(self.setup.draws(recipe.batch_size), recipe, sigma_px)
        return self.setup.batches(crops.with_counts if self.weak else crops.with_densities, first_step)

    def step(self, batch: DensityBatch | CountBatch) -> StepResult:
        recipe, device = self.setup.recipe, self.setup.device
        if isinstance(batch, DensityBatch):
            maps = self._density(self.network, batch.crops), device.put(batch.densities)
            density, target = (part * (UNIT_AREA_PX / STRIDE**2) for part in maps)
            return StepResult({"loss": LOSSES[recipe.loss](density, target, STRIDE)}, density, target)
        counts, target = self._density(self.network, batch.views).sum(dim=(1, 2, 3)), device.put(batch.counts)
        losses = {"loss": count_loss(counts - target, recipe.shared_error_weight)}
        if recipe.rank_weight:
            # Each region is counted as a picture of its own. Sums over one map could never be out of order.
            nested = self._density(self.network, Pictures(*(part.flatten(0, 1) for part in batch.nested)))
            ranking = ranking_loss(nested.sum(dim=(1, 2, 3)).view(len(counts), -1))
            losses = {"loss": losses["loss"] + recipe.rank_weight * ranking, "loss_ranking": ranking}
        return StepResult(losses, counts, target)

    @torch.no_grad()
    def validate(self, network: DensityNetwork) -> dict[str, float]:
        rows = self.setup.over_validation(lambda frame: [self._score(network, view) for view in frame.views])
        scores = validation_errors([row[:2] for row in rows])
        return scores if self.weak or not rows else scores | {"game2": fmean(row[2] for row in rows)}

    def _score(self, network: DensityNetwork, view: View) -> tuple[float, float, float]:
        """The predicted count, the true one, and GAME(2) where positions may be read."""
        image, region = padded(picture_of(view)), region_cells(view.roi, view.shape_hw)
        pictures = Pictures(torch.from_numpy(image)[None], torch.from_numpy(region)[None, None])
        with self.setup.device.autocast():
            cells = self._density(network, pictures)[0, 0].cpu().numpy()
        local = math.nan if self.weak else game(cells, STRIDE, view.shape_hw, view.points_xy, level=2)
        return float(cells.sum()), view.count, local

    def _density(self, network: DensityNetwork, pictures: Pictures) -> Tensor:
        device = self.setup.device
        return count_within(network, device.images(pictures.images), device.put(pictures.regions))[0]
