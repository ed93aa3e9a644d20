"""Training the views' weights on the scene's count: with the other networks fixed, or all jointly."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gtbuild.shards.frames import Frame, View
from gtbuild_models.data.loading import prefetched
from gtbuild_models.metrics import Row, validation_scores
from gtbuild_models.multiview.network import MapCache, SceneNetwork
from gtbuild_models.multiview.stage import StageSetup
from gtbuild_models.multiview.view_weights import Fusion, ViewMaps, matching_loss, scene_count, without
from gtbuild_models.multiview.views import ViewInput, read_view
from gtbuild_models.task import StepResult, Task


class FusionFrame(NamedTuple):
    views: Sequence[View | ViewInput]
    people: int
    marks: Tensor | None  # (2, V, V - 1, h, w) bool: the matched heads, and the cells that l_d judges


@dataclass
class FusionStage:
    """Minimises l_s + beta l_d. `maps_of` gives the maps of a frame's views."""

    whole: SceneNetwork
    setup: StageSetup
    maps_of: Callable[[Any], list[ViewMaps]]
    criterion: str = "mae"

    @property
    def network(self) -> Fusion:
        return self.whole.fusion

    def batches(self, first_step: int) -> Iterator[list[FusionFrame]]:
        # Without workers nothing is gained by decoding ahead, and the cache may make it needless.
        decode = self.setup.workers > 0 or not isinstance(self.maps_of, MapCache)
        return prefetched(partial(_make_batch, self.setup, decode), first_step, self.setup.workers)

    def step(self, batch: list[FusionFrame]) -> StepResult:
        scene_errors = []
        matching_errors = []
        for frame in batch:
            maps, homographies = self.whole.pair_up(self.maps_of(frame.views))
            weights = self.network(maps, homographies)
            scene_errors.append((scene_count(weights.views, maps.density) - frame.people).abs())
            if frame.marks is not None:
                matched, judged = _on_cells(self.setup.device.put(frame.marks), maps.density.shape[2:])
                matching_errors.append(matching_loss(weights.matching, matched, judged))
        scene = torch.stack(scene_errors).mean()
        matching = torch.stack(matching_errors).mean() if matching_errors else torch.zeros_like(scene)
        loss = scene + self.setup.recipe.matching_weight * matching
        return StepResult({"loss": loss, "loss_scene": scene, "loss_matching": matching})

    @torch.no_grad()
    def validate(self, network: Fusion) -> dict[str, float]:
        def score(frame: Frame) -> list[Row]:
            maps, homographies = self.whole.pair_up(self.maps_of(frame.views))
            count = scene_count(network(maps, homographies).views, maps.density)
            return [{"predicted": count.item(), "labelled": frame.count}]

        return validation_scores(self.setup.over_validation(score))


def _make_batch(setup: StageSetup, decode: bool, step: int) -> list[FusionFrame]:
    batch = []
    for frame, _random in setup.frames_of_step(step, setup.recipe.frames_per_step):
        views = [read_view(view) if decode else view for view in frame.views]
        marks = None
        if "seg" in setup.recipe.variant:
            judged = frame.matching | frame.unmatched if setup.recipe.negatives else frame.matching
            pairs = torch.from_numpy(np.stack([frame.matching, judged], axis=2))  # (V, V, 2, h, w)
            marks = torch.stack([without(row, view) for view, row in enumerate(pairs)]).movedim(2, 0)
        batch.append(FusionFrame(views, frame.count, marks))
    return batch


def _on_cells(marks: Tensor, shape_hw: Sequence[int]) -> Tensor:
    """(..., h, w) bool maps, which have the shards' stride, on the cells of the weights."""
    if marks.shape[-2:] == shape_hw:
        return marks
    pooled = F.adaptive_max_pool2d(marks.flatten(0, -3)[:, None].float(), tuple(shape_hw))
    return pooled.view(*marks.shape[:-2], *shape_hw) > 0


class JointStage:
    """Minimises the whole of equation 6. `earlier` are the other stages, each with its weight in it."""

    criterion = "mae"

    def __init__(
        self, network: SceneNetwork, setup: StageSetup, earlier: Sequence[tuple[Task, float]]
    ) -> None:
        self.network = network
        self.setup = setup
        fusion = FusionStage(
            network, setup, lambda views: [network.view_maps(v, setup.device) for v in views]
        )
        self._parts = [(fusion, 1.0), *earlier]

    def batches(self, first_step: int) -> Iterator[Any]:
        return zip(*(task.batches(first_step) for task, _weight in self._parts), strict=True)

    def step(self, batch: Any) -> StepResult:
        parts = zip(self._parts, batch, strict=True)
        losses = [weight * task.step(own_batch).losses["loss"] for (task, weight), own_batch in parts]
        return StepResult({"loss": torch.stack(losses).sum()})

    def validate(self, network: SceneNetwork) -> dict[str, float]:
        return FusionStage(network, self.setup, MapCache(network, self.setup.device)).validate(network.fusion)
