"""What the training loop needs to know of the thing that it trains."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

from torch import Tensor, nn


class StepResult(NamedTuple):
    losses: dict[str, Tensor]  # "loss" is minimised; the others are only logged.
    output: Tensor | None = None  # With these two, an output that is stuck at a constant ends the run.
    target: Tensor | None = None


class Task(Protocol):
    criterion: str  # The validation score whose lowest value picks the model.

    @property
    def network(self) -> nn.Module:
        """All that is saved. Parameters that need no gradient stay fixed."""

    def batches(self, first_step: int) -> Iterator[Any]:
        """Endless batches, each decided by its step alone."""

    def step(self, batch: Any) -> StepResult:
        """The losses of one batch. It should not wait for the GPU, as `.item()` would."""

    def validate(self, network: Any) -> dict[str, float]:
        """Scores by name; none if there is no validation data."""
