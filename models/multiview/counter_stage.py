"""Training the single-view counter, from density maps or from counts alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from gtbuild.shards.frames import View
from gtbuild_models.data.crops import picture_of
from gtbuild_models.data.loading import prefetched
from gtbuild_models.density_network import DensityNetwork
from gtbuild_models.engine.device import Device
from gtbuild_models.metrics import Row, game, validation_scores
from gtbuild_models.multiview.counter_batches import (
    CountBatch,
    DensityBatch,
    Pictures,
    count_batch,
    density_batch,
)
from gtbuild_models.multiview.network import count_within
from gtbuild_models.multiview.stage import StageSetup
from gtbuild_models.multiview.views import STRIDE, region_cells
from gtbuild_models.padding import SIDE_MULTIPLE_PX, padded
from gtbuild_models.single_view.losses import LOSSES, in_network_units
from gtbuild_models.task import StepResult


def count_loss(errors: Tensor, shared_weight: float) -> Tensor:
    """Equation 1's first sum, as a mean over the (B,) views' errors, when `shared_weight` is 1.

    The error that a pair of views shares mostly moves the background's level up and down. Only their
    difference tells people from background, so a lower weight on the shared part learns much faster.
    """
    variance, shared = torch.var_mean(errors.view(-1, 2), dim=1, correction=0)
    return (variance + shared_weight * shared.square()).mean()


def ranking_loss(nested_counts: Tensor) -> Tensor:
    """Equation 1's second sum, as a mean over views. The counts are (B, regions), outermost first."""
    excess = nested_counts[:, None, :] - nested_counts[:, :, None]  # [b, outer, inner]: inner less outer
    return excess.triu(1).relu().sum(dim=(1, 2)).mean()


def _freeze_side_outputs(network: DensityNetwork, device: Device) -> None:
    """Only the density has a loss here. Under torchrun, weights that get no gradient would stop the run."""
    pixels = torch.zeros(1, SIDE_MULTIPLE_PX, SIDE_MULTIPLE_PX, 3, dtype=torch.uint8)
    trained = [weights for weights in network.parameters() if weights.requires_grad]
    count = network(device.images(pixels)).density.sum()
    for weights, gradient in zip(
        trained, torch.autograd.grad(count, trained, allow_unused=True), strict=True
    ):
        weights.requires_grad_(gradient is not None)


@dataclass
class CounterStage:
    network: DensityNetwork
    setup: StageSetup
    weak: bool

    def __post_init__(self) -> None:
        # Errors of opposite sign cancel in a view's count, so on a few dozen frames MAE is mostly luck.
        self.criterion = "mae" if self.weak else "game2"
        _freeze_side_outputs(self.network, self.setup.device)

    def batches(self, first_step: int) -> Iterator[object]:
        make = count_batch if self.weak else density_batch
        return prefetched(partial(make, self.setup), first_step, self.setup.workers)

    def step(self, batch: DensityBatch | CountBatch) -> StepResult:
        batch = self.setup.device.put(batch)
        return self._density_step(batch) if isinstance(batch, DensityBatch) else self._count_step(batch)

    def _density_step(self, batch: DensityBatch) -> StepResult:
        density = in_network_units(self._density(self.network, batch.crops), STRIDE)
        target = in_network_units(batch.densities, STRIDE)
        return StepResult({"loss": LOSSES[self.setup.recipe.loss](density, target, STRIDE)}, density, target)

    def _count_step(self, batch: CountBatch) -> StepResult:
        recipe = self.setup.recipe
        counts = self._density(self.network, batch.views).sum(dim=(1, 2, 3))
        losses = {"loss": count_loss(counts - batch.counts, recipe.shared_error_weight)}
        if recipe.rank_weight:
            # Each region is counted as a picture of its own. Sums over one map could never be out of order.
            nested = self._density(self.network, Pictures(*(part.flatten(0, 1) for part in batch.nested)))
            ranking = ranking_loss(nested.sum(dim=(1, 2, 3)).view(len(counts), -1))
            losses = {"loss": losses["loss"] + recipe.rank_weight * ranking, "loss_ranking": ranking}
        return StepResult(losses, counts, batch.counts)

    @torch.no_grad()
    def validate(self, network: DensityNetwork) -> dict[str, float]:
        rows = self.setup.over_validation(lambda frame: [self._score(network, view) for view in frame.views])
        return validation_scores(rows)

    def _score(self, network: DensityNetwork, view: View) -> Row:
        image = torch.from_numpy(padded(picture_of(view)))
        region = torch.from_numpy(region_cells(view.roi, view.shape_hw))
        with self.setup.device.autocast():
            cells = self._density(network, Pictures(image[None], region[None, None]))[0, 0].cpu().numpy()
        row = {"predicted": float(cells.sum()), "labelled": view.count}
        if not self.weak:  # A weak counter may not read positions.
            row["game2"] = game(cells, STRIDE, view.shape_hw, view.points_xy, level=2)
        return row

    def _density(self, network: DensityNetwork, pictures: Pictures) -> Tensor:
        device = self.setup.device
        return count_within(network, device.images(pictures.images), device.put(pictures.regions))[0]
