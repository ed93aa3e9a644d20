"""Reasons to stop before the schedule ends: a step limit, a time limit, or a signal."""

import math
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

# Schedulers warn with one of the last two before a job's time is up.
STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2") if hasattr(signal, name)
]


@dataclass
class Limits:
    max_steps: int | None = None  # Counted from the run's start.
    max_minutes: float | None = None  # Counted from now.
    _started_s: float = field(default_factory=time.monotonic, init=False)
    signalled: bool = field(default=False, init=False)

    def reached(self) -> bool:
        """Whether the time is up, or a signal came."""
        return self.signalled or self._minutes_left() <= 0

    def share(self, of_time_left: float) -> "Limits":
        """The limits of one stage that begins now."""
        return Limits(self.max_steps, of_time_left * self._minutes_left())

    def _minutes_left(self) -> float:
        spent = (time.monotonic() - self._started_s) / 60
        return math.inf if self.max_minutes is None else self.max_minutes - spent

    @contextmanager
    def deferring_signals(self) -> Iterator[None]:
        """Let a signal wait for the step's end and a checkpoint. A second Ctrl-C does not wait."""

        def note(number: int, _: object) -> None:
            # Slurm and torchrun both pass signals on, so one may arrive twice.
            if self.signalled and number == signal.SIGINT and "LOCAL_RANK" not in os.environ:
                raise KeyboardInterrupt
            self.signalled = True

        numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
        previous = {number: signal.signal(number, note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
