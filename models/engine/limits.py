"""Reasons to stop before the schedule ends: a step limit, a time limit, or a signal."""

import math
import os
import signal
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from statistics import fmean

# Schedulers warn with one of the last two before a job's time is up.
STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2") if hasattr(signal, name)
]
TIMED_STEPS = 500  # The speed of training is the mean over so many recent steps.


@dataclass
class Limits:
    max_steps: int | None = None  # Counted from the run's start.
    max_minutes: float | None = None  # Counted from now.
    fits_schedule: bool = False  # Whether a new run shortens its schedule, to complete it in that time.
    signalled: bool = field(default=False, init=False)
    # How long each recent "step", "validation" and "saving" took.
    seconds: dict[str, deque[float]] = field(
        default_factory=lambda: defaultdict(lambda: deque(maxlen=TIMED_STEPS)), init=False
    )
    _started_s: float = field(default_factory=lambda: time.monotonic(), init=False)

    def last_step(self, schedule_steps: int) -> int:
        return min(schedule_steps, self.max_steps or schedule_steps)

    def seconds_left(self) -> float:
        if self.max_minutes is None:
            return math.inf
        return 60 * self.max_minutes - (time.monotonic() - self._started_s)

    def share(self, of_time_left: float) -> Limits:
        """The limits of one stage or fold that begins now."""
        return replace(self, max_minutes=of_time_left * self.seconds_left() / 60)

    @contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        started_s = time.monotonic()
        yield
        self.seconds[activity].append(time.monotonic() - started_s)

    def steps_left(self) -> float:
        """How many more steps leave time to validate and save. Infinite if there is no time limit."""
        training_s = self.seconds_left() - self._closing_s()
        step_seconds = list(self.seconds["step"])[1:]  # The first step also starts the loader.
        if training_s <= 0:
            return 0
        if training_s == math.inf or not step_seconds:
            return math.inf
        return training_s // max(fmean(step_seconds), 1e-6)

    def is_too_late_to_validate(self) -> bool:
        """Whether a validation before the last one would take most of the time left for training."""
        return self.seconds_left() < 3 * self._closing_s()

    def _closing_s(self) -> float:
        return sum(fmean(self.seconds[activity] or [0]) for activity in ("validation", "saving"))

    @contextmanager
    def deferring_signals(self) -> Iterator[None]:
        """Let a signal wait for the step's end and a checkpoint. A second Ctrl-C does not wait."""

        def note(number: int, _frame: object) -> None:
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
