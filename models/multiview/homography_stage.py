"""Training the homography network."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import permutations

import numpy as np
import torch
from torch import Tensor

from gtbuild.multiview.geometry import Status, normalise, transfer
from gtbuild.multiview.tracks import align_people
from gtbuild.shards.frames import Frame
from gtbuild_models.multiview.draws import Draws, relit
from gtbuild_models.multiview.homography import HomographyNetwork, PairTruth
from gtbuild_models.multiview.stage import Setup
from gtbuild_models.multiview.views import picture_of
from gtbuild_models.task import StepResult

VIEWS_PER_FRAME = 3
WORST_ERROR_PX = 50.0

Batch = list[tuple[Tensor, PairTruth]]


@dataclass
class HomographyStage:
    network: HomographyNetwork
    setup: Setup
    criterion: str = "error_px"

    def batches(self, first_step: int) -> Iterator[Batch]:
        recipe, split = self.setup.recipe, self.setup.split
        # A rig's pair without a fit has none in any frame. Left untrained, its matrix would be arbitrary.
        settled = split.fixed_rig and split.train.shards.settings["fit"] == "rig"
        make = partial(_batch, self.setup.draws(recipe.frames_per_step), recipe.light_jitter, settled)
        return self.setup.batches(make, first_step)

    def step(self, batch: Batch) -> StepResult:
        device, parts = self.setup.device, []
        for images, truth in batch:
            features = self.network(device.images(images))
            parts.append(self.network.losses(features, PairTruth(*map(device.put, truth))))
        losses = {name: torch.stack([part[name] for part in parts]).mean() for name in parts[0]}
        return StepResult({"loss": torch.stack(list(losses.values())).sum(), **losses})

    @torch.no_grad()
    def validate(self, network: HomographyNetwork) -> dict[str, float]:
        device = self.setup.device

        def errors(frame: Frame) -> list[float]:
            with device.autocast():
                features = network(device.images(torch.from_numpy(np.stack([*map(picture_of, frame.views)]))))
            return transfer_errors_px(frame, network.homographies(features).cpu().numpy())

        found = self.setup.over_validation(errors) or [0.0]  # Nothing overlaps, and nothing is said to.
        return {"error_px": float(np.mean(found))} if self.setup.split.val else {}


def transfer_errors_px(frame: Frame, predicted: np.ndarray) -> list[float]:
    """How far apart two matrices put each head that either carries into the other view, at most 50 px."""
    errors, shape_hw = [], frame.views[0].shape_hw
    for i, j in permutations(range(len(frame.views)), 2):
        if frame.status[i, j] <= Status.NO_OVERLAP:
            heads = normalise(frame.views[i].points_xy, shape_hw)
            landed = np.stack([transfer(heads, H[i, j]) for H in (predicted, frame.homographies)])
            apart = np.hypot(*((landed[0] - landed[1]) * shape_hw[::-1] / 2).T)
            errors += np.minimum(apart, WORST_ERROR_PX)[(abs(landed) < 1).all(axis=2).any(axis=0)].tolist()
    return errors


def _batch(draws: Draws, light_jitter: float, settled: bool, step: int) -> Batch:
    batch = []
    for frame, random in draws.of_step(step):
        chosen = random.permutation(len(frame.views))[:VIEWS_PER_FRAME]
        views, pairs = [frame.views[view] for view in chosen], np.ix_(chosen, chosen)
        images = np.stack([relit(picture_of(view), light_jitter, random) for view in views])
        heads = align_people([v.points_xy for v in views], [v.person_ids for v in views], views[0].shape_hw)[
            1
        ]
        truth = PairTruth(
            torch.tensor(frame.homographies[pairs], dtype=torch.float32),
            torch.from_numpy(frame.status[pairs] == Status.FITTED),
            torch.from_numpy((frame.status[pairs] <= Status.NO_OVERLAP) | settled),
            torch.tensor(heads, dtype=torch.float32),
        )
        batch.append((torch.from_numpy(images), truth))
    return batch
