"""Training the weights on the scene's count: with the other networks fixed, or all of them jointly."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gtbuild.shards.frames import Frame
from gtbuild_models.metrics import validation_errors
from gtbuild_models.multiview.frame_maps import FrameMaps
from gtbuild_models.multiview.fusion import Fusion, ViewMaps, matching_loss, others, scene_count
from gtbuild_models.multiview.network import SceneNetwork
from gtbuild_models.multiview.stage import Setup
from gtbuild_models.multiview.views import camera_of, picture_of
from gtbuild_models.task import StepResult, Task


@dataclass
class FusionStage:
    """Minimises l_s + beta l_d."""

    whole: SceneNetwork
    setup: Setup
    maps_of: Callable[[Frame], list[ViewMaps]]
    criterion: str = "mae"

    @property
    def network(self) -> Fusion:
        return self.whole.fusion

    def batches(self, first_step: int) -> Iterator[list[Frame]]:
        draws = self.setup.draws(self.setup.recipe.frames_per_step)
        return ([frame for frame, _ in draws.of_step(step)] for step in count(first_step))

    def step(self, batch: list[Frame]) -> StepResult:
        recipe, scene_errors, matching_errors = self.setup.recipe, [], []
        for frame in batch:
            maps, homographies = self.whole.pair_up(self.maps_of(frame))
            weights = self.network(maps, homographies)
            scene_errors.append((scene_count(weights.views, maps.density) - frame.count).abs())
            if "seg" in recipe.variant:
                matched = self._marks(frame.matching, maps)
                judged = matched | self._marks(frame.unmatched, maps) if recipe.negatives else matched
                matching_errors.append(matching_loss(weights.matching, matched, judged))
        scene = torch.stack(scene_errors).mean()
        matching = torch.stack(matching_errors).mean() if matching_errors else torch.zeros_like(scene)
        loss = scene + recipe.matching_weight * matching
        return StepResult({"loss": loss, "loss_scene": scene, "loss_matching": matching})

    def _marks(self, marks: np.ndarray, maps: ViewMaps) -> Tensor:
        """The shards' (V, V, ...) maps without their diagonal, on the cells of the weights."""
        pairs = torch.from_numpy(np.stack([row[others(i, len(marks))] for i, row in enumerate(marks)]))
        pairs, shape = self.setup.device.put(pairs), maps.density.shape[2:]
        if pairs.shape[2:] == shape:
            return pairs
        return (
            F.adaptive_max_pool2d(pairs.flatten(0, 1)[:, None].float(), shape).view(*pairs.shape[:2], *shape)
            > 0
        )

    @torch.no_grad()
    def validate(self, network: Fusion) -> dict[str, float]:
        def counts(frame: Frame) -> list[tuple[float, int]]:
            maps, homographies = self.whole.pair_up(self.maps_of(frame))
            return [(scene_count(network(maps, homographies).views, maps.density).item(), frame.count)]

        return validation_errors(self.setup.over_validation(counts))


class JointStage:
    """Minimises the whole of equation 6. `others` are the earlier stages, with their weights in it."""

    criterion = "mae"

    def __init__(self, network: SceneNetwork, setup: Setup, others: Sequence[tuple[Task, float]]) -> None:
        self.network, self.setup = network, setup
        self._parts = [(FusionStage(network, setup, self._fresh_maps), 1.0), *others]

    def _fresh_maps(self, frame: Frame) -> list[ViewMaps]:
        return [self.network.view_maps(picture_of(v), camera_of(v), self.setup.device) for v in frame.views]

    def batches(self, first_step: int) -> Iterator[Any]:
        return zip(*(task.batches(first_step) for task, _ in self._parts), strict=True)

    def step(self, batch: Any) -> StepResult:
        parts = zip(self._parts, batch, strict=True)
        losses = [weight * task.step(own).losses["loss"] for (task, weight), own in parts]
        return StepResult({"loss": torch.stack(losses).sum()})

    def validate(self, network: SceneNetwork) -> dict[str, float]:
        maps_of = FrameMaps(network, self.setup.device)
        return FusionStage(network, self.setup, maps_of).validate(network.fusion)
