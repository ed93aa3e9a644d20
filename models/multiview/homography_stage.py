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
from gtbuild_models.data.crops import colour_jitter, picture_of
from gtbuild_models.data.loading import prefetched
from gtbuild_models.multiview.homography import HomographyNetwork, PairTruth
from gtbuild_models.multiview.stage import StageSetup
from gtbuild_models.task import StepResult

VIEWS_PER_FRAME = 3
WORST_ERROR_PX = 50.0

HomographyBatch = list[tuple[Tensor, PairTruth]]  # For each frame: (V, H, W, 3) pictures and their truth.


@dataclass
class HomographyStage:
    network: HomographyNetwork
    setup: StageSetup
    criterion: str = "error_px"

    def batches(self, first_step: int) -> Iterator[HomographyBatch]:
        return prefetched(partial(_make_batch, self.setup), first_step, self.setup.workers)

    def step(self, batch: HomographyBatch) -> StepResult:
        device = self.setup.device
        by_frame = [
            self.network.losses(self.network(device.images(images)), truth)
            for images, truth in device.put(batch)
        ]
        losses = {name: torch.stack([own[name] for own in by_frame]).mean() for name in by_frame[0]}
        return StepResult({"loss": torch.stack(list(losses.values())).sum(), **losses})

    @torch.no_grad()
    def validate(self, network: HomographyNetwork) -> dict[str, float]:
        def errors_of(frame: Frame) -> list[float]:
            images = torch.from_numpy(np.stack([picture_of(view) for view in frame.views]))
            with self.setup.device.autocast():
                features = network(self.setup.device.images(images))
            return transfer_errors_px(frame, network.homographies(features).cpu().numpy())

        errors_px = self.setup.over_validation(errors_of) or [0.0]  # Nothing overlaps, or is said to.
        return {"error_px": float(np.mean(errors_px))} if self.setup.split.val else {}


def transfer_errors_px(frame: Frame, predicted: np.ndarray) -> list[float]:
    """How far the (V, V, 3, 3) predicted matrices put heads from where the true ones do, at most 50 px.

    A head counts if either matrix carries it into the other view's picture.
    """
    height, width = frame.views[0].shape_hw
    errors_px = []
    for i, j in permutations(range(len(frame.views)), 2):
        if frame.status[i, j] <= Status.NO_OVERLAP:
            heads = normalise(frame.views[i].points_xy, (height, width))
            matrices = (predicted[i, j], frame.homographies[i, j])
            landed = np.stack([transfer(heads, H) for H in matrices])  # (2, N, 2)
            distances_px = np.hypot(*((landed[0] - landed[1]) * (width, height) / 2).T)
            in_picture = (abs(landed) < 1).all(axis=2).any(axis=0)
            errors_px += np.minimum(distances_px, WORST_ERROR_PX)[in_picture].tolist()
    return errors_px


def _make_batch(setup: StageSetup, step: int) -> HomographyBatch:
    # A rig's pair without a fit has none in any frame. Left untrained, its matrix would be arbitrary.
    all_known = setup.split.fixed_rig and setup.split.train.shards.settings["fit"] == "rig"
    batch = []
    for frame, random in setup.frames_of_step(step, setup.recipe.frames_per_step):
        chosen = random.permutation(len(frame.views))[:VIEWS_PER_FRAME]
        views = [frame.views[position] for position in chosen]
        pairs = np.ix_(chosen, chosen)
        images = np.stack(
            [colour_jitter(picture_of(view), setup.recipe.light_jitter, random) for view in views]
        )
        _people, heads = align_people(
            [view.points_xy for view in views], [view.person_ids for view in views], views[0].shape_hw
        )
        truth = PairTruth(
            homographies=torch.tensor(frame.homographies[pairs], dtype=torch.float32),
            overlap=torch.from_numpy(frame.status[pairs] == Status.FITTED),
            known=torch.from_numpy((frame.status[pairs] <= Status.NO_OVERLAP) | all_known),
            heads=torch.tensor(heads, dtype=torch.float32),
        )
        batch.append((torch.from_numpy(images), truth))
    return batch
