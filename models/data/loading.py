"""Preparing numbered items ahead of time, in worker processes."""

import signal
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only
from torch.utils.data import DataLoader, Dataset

from gtbuild.errors import GtbuildError
from gtbuild_models.engine.limits import STOP_SIGNALS

_GRACE_S = 60
# Python's default would import torch again for each worker, under a server that a stop signal ends.
_START_METHOD = "fork" if sys.platform == "linux" else None


def prefetched[Item](make: Callable[[int], Item], first: int, workers: int) -> Iterator[Item]:
    """`make(first)`, `make(first + 1)`, and so on without end. An item is tensors, in tuples or lists."""
    loader = DataLoader(
        _NumberedItems(make),
        batch_size=None,
        sampler=count(first),
        num_workers=workers,
        collate_fn=_as_arrays,
        pin_memory=torch.cuda.is_initialized(),  # For its thread, which receives items in the background.
        prefetch_factor=1 if workers else None,
        worker_init_fn=_start_worker,
        multiprocessing_context=_START_METHOD if workers else None,
    )
    for item in loader:
        if isinstance(item, GtbuildError):
            raise item
        yield tree_map_only(np.ndarray, torch.from_numpy, item)


def _as_arrays(item: Any) -> Any:
    """Arrays leave a worker through a pipe. Tensors would need /dev/shm, of which Docker gives 64 MB."""
    return tree_map_only(Tensor, lambda tensor: tensor.numpy(), item)


@dataclass
class _NumberedItems(Dataset[Any]):
    make: Callable[[int], Any]

    def __getitem__(self, number: int) -> Any:
        try:
            return self.make(number)
        except GtbuildError as error:
            return error  # Raised in a worker, it would reach the user inside a traceback.


def _start_worker(_number: int) -> None:
    for number in STOP_SIGNALS:  # The trainer ends its step, saves, and then ends its workers.
        signal.signal(number, signal.SIG_IGN)
    if hasattr(signal, "alarm"):  # Ignored for good, SIGTERM could not end a worker that hangs.
        signal.signal(signal.SIGTERM, lambda *_: signal.alarm(_GRACE_S))
    cv2.setNumThreads(0)
