"""Which frames a step takes. That depends on the seed and the step alone, so resuming needs no state."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from gtbuild.shards.frames import Frame
from gtbuild_models.splits import Subset
from gtbuild_models.team import ALONE, Team


@dataclass(frozen=True)
class Draws:
    frames: Subset[Frame]
    per_step: int
    seed: int
    team: Team = ALONE

    def of_step(self, step: int) -> Iterator[tuple[Frame, np.random.Generator]]:
        """This process's share of the step's frames, each with random numbers of its own."""
        for turn in range(step * self.per_step, (step + 1) * self.per_step)[self.team.share]:
            yield self.of_turn(turn), np.random.default_rng([self.seed, 1, turn])

    def of_turn(self, turn: int) -> Frame:
        epoch, place = divmod(turn, len(self.frames))
        return self.frames[np.random.default_rng([self.seed, 0, epoch]).permutation(len(self.frames))[place]]


def relit(rgb: np.ndarray, jitter: float, random: np.random.Generator) -> np.ndarray:
    """The picture with another exposure, tint and black level."""
    gains = 1 + jitter * (random.uniform(-1, 1) + random.uniform(-0.3, 0.3, 3))
    offsets = np.full(3, 128 * jitter * random.uniform(-1, 1))
    return cv2.transform(rgb, np.column_stack([np.diag(gains), offsets]))
