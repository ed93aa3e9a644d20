"""The processes that torchrun starts for one run. Without torchrun there is one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from gtbuild_models.engine.device import Device
from gtbuild_models.task import StepResult, Task


@dataclass(frozen=True)
class Processes:
    """This process's place among those of a run. All of them must call each method together."""

    rank: int = 0
    world_size: int = 1

    @property
    def is_rank_zero(self) -> bool:
        """Only this process writes files and prints."""
        return self.rank == 0

    @property
    def share(self) -> slice:
        """This process's part of any list of work."""
        return slice(self.rank, None, self.world_size)

    def gather[Value](self, values: list[Value]) -> list[Value]:
        """The lists of all processes, joined."""
        lists: list[Any] = [values] * self.world_size
        if self.world_size > 1:
            distributed.all_gather_object(lists, values)
        return [value for own in lists for value in own]

    def minimum(self, value: float) -> float:
        least = torch.tensor(value, dtype=torch.float64)  # On the CPU, so that no GPU is waited for.
        if self.world_size > 1:
            distributed.all_reduce(least, distributed.ReduceOp.MIN)
        return least.item()

    def any(self, flag: bool) -> bool:
        return self.minimum(not flag) == 0

    def barrier(self) -> None:
        """Wait until all are here, as for a file that rank 0 writes."""
        self.minimum(0)

    def with_shared_gradients(self, task: Task) -> Callable[[Any], StepResult]:
        """`task.step`, whose gradients are then averaged over the processes."""
        return task.step if self.world_size == 1 else DistributedDataParallel(_StepModule(task))


SINGLE_PROCESS = Processes()


class _StepModule(nn.Module):
    """DistributedDataParallel wraps only modules."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.network = task.network
        self.forward = task.step


@contextmanager
def join_processes(device: Device) -> Iterator[Processes]:
    # Only torchrun's own variable counts: some clusters set WORLD_SIZE for every job.
    if not distributed.is_available() or not distributed.is_torchelastic_launched():
        yield SINGLE_PROCESS
        return
    if device.is_cuda:
        torch.cuda.set_device(device.where)
    distributed.init_process_group("cpu:gloo,cuda:nccl" if device.is_cuda else "gloo")
    try:
        yield Processes(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
