"""What the stages of a multi-view run share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from gtbuild.shards.frames import Frame
from gtbuild_models.data.splits import FrameSplit
from gtbuild_models.engine.device import Device
from gtbuild_models.engine.processes import SINGLE_PROCESS, Processes
from gtbuild_models.multiview.recipe import MultiViewRecipe

MAX_VALIDATED = 100  # Groups of views can number in the thousands.


@dataclass(frozen=True)
class StageSetup:
    """The data, the recipe and the machines that a stage trains with."""

    split: FrameSplit
    recipe: MultiViewRecipe
    device: Device
    workers: int = 0
    processes: Processes = SINGLE_PROCESS

    def frames_of_step(self, step: int, per_step: int) -> Iterator[tuple[Frame, np.random.Generator]]:
        """This process's share of a step's frames, each with random numbers of its own.

        They depend on the seed and the step alone, so resuming needs no random state.
        """
        for draw in range(step * per_step, (step + 1) * per_step)[self.processes.share]:
            yield self.frame_of_draw(draw), np.random.default_rng([self.recipe.seed, 1, draw])

    def frame_of_draw(self, draw: int) -> Frame:
        epoch, position = divmod(draw, len(self.split.train))
        order = np.random.default_rng([self.recipe.seed, 0, epoch]).permutation(len(self.split.train))
        return self.split.train[order[position]]

    def over_validation[Value](self, score: Callable[[Frame], list[Value]]) -> list[Value]:
        """What `score` gives for validation frames at even steps. The processes share the work."""
        frames = self.split.val
        positions = np.linspace(0, len(frames), min(len(frames), MAX_VALIDATED), endpoint=False, dtype=int)
        own = [row for position in positions[self.processes.share] for row in score(frames[position])]
        return self.processes.gather(own)
