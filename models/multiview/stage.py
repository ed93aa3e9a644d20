"""What the stages of a multi-view run share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from gtbuild.shards.frames import Frame
from gtbuild_models.device import Device
from gtbuild_models.loading import prepared
from gtbuild_models.multiview.draws import Draws
from gtbuild_models.multiview.recipe import SceneRecipe
from gtbuild_models.multiview.splits import FrameSplit
from gtbuild_models.team import ALONE, Team

Value = TypeVar("Value")


@dataclass(frozen=True)
class Setup:
    """The data, the recipe and the machines that a stage trains with."""

    split: FrameSplit
    recipe: SceneRecipe
    device: Device
    workers: int = 0
    team: Team = ALONE

    def draws(self, per_step: int) -> Draws:
        return Draws(self.split.train, per_step, self.recipe.seed, self.team)

    def batches(self, make: Callable[[int], Value], first_step: int) -> Iterator[Value]:
        return prepared(make, first_step, self.workers, pin=self.device.is_cuda)

    def over_validation(self, score: Callable[[Frame], list[Any]]) -> list[Any]:
        """The rows that `score` gives for all validation frames. The team shares the work."""
        frames = self.split.validated
        own = [row for place in range(len(frames))[self.team.share] for row in score(frames[place])]
        return [row for rows in self.team.gather(own) for row in rows]
