"""The processes that torchrun starts for one run. Without torchrun, a team has one member."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from gtbuild_models.device import Device
from gtbuild_models.task import StepResult, Task

Value = TypeVar("Value")


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """The leader alone writes files and speaks."""
        return self.rank == 0

    @property
    def share(self) -> slice:
        return slice(self.rank, None, self.size)

    def gather(self, value: Value) -> list[Value]:
        if self.size == 1:
            return [value]
        values: list[Any] = [None] * self.size
        distributed.all_gather_object(values, value)
        return values

    def any(self, flag: bool) -> bool:
        if self.size == 1:
            return flag
        total = torch.tensor(int(flag))  # On the CPU, so that no GPU has to be waited for.
        distributed.all_reduce(total)
        return bool(total)

    def wait(self) -> None:
        """Until all are here, as for a file that the leader writes."""
        self.any(False)

    def stepper(self, task: Task) -> Callable[[Any], StepResult]:
        """`task.step`, whose gradients are then averaged over the team."""
        return task.step if self.size == 1 else DistributedDataParallel(_Step(task))


ALONE = Team()


class _Step(nn.Module):
    def __init__(self, task: Task) -> None:
        super().__init__()
        self.network, self.forward = task.network, task.step


def own_device(name: str) -> str:
    """Under torchrun, each process takes the GPU of its own number."""
    local_rank = os.environ.get("LOCAL_RANK")
    return (
        f"cuda:{local_rank}"
        if local_rank and name in ("auto", "cuda") and torch.cuda.is_available()
        else name
    )


@contextmanager
def joined_team(device: Device) -> Iterator[Team]:
    # Only torchrun's own variable counts: some clusters set WORLD_SIZE for every job.
    if not distributed.is_available() or not distributed.is_torchelastic_launched():
        yield ALONE
        return
    if device.is_cuda:
        torch.cuda.set_device(device.where)
    distributed.init_process_group("cpu:gloo,cuda:nccl" if device.is_cuda else "gloo")
    try:
        yield Team(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
