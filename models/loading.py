"""Preparing numbered items ahead of time, in worker processes."""

import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeVar

import cv2
from torch.utils.data import DataLoader, Dataset

from gtbuild.errors import GtbuildError
from gtbuild_models.stopping import STOP_SIGNALS

Item = TypeVar("Item")
_GRACE_S = 60


def prepared(make: Callable[[int], Item], first: int, workers: int, pin: bool) -> Iterator[Item]:
    """`make(first)`, `make(first + 1)`, and so on without end."""
    loader = DataLoader(
        _Items(make),
        batch_size=None,
        sampler=count(first),
        num_workers=workers,
        pin_memory=pin,
        prefetch_factor=1 if workers else None,
        worker_init_fn=_start_worker,
    )
    for item in loader:
        if isinstance(item, GtbuildError):
            raise item
        yield item


@dataclass
class _Items(Dataset[Any]):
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
