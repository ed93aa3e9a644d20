"""The one training loop. A `Task` brings the network, its batches, its losses and its validation."""

import copy
import math
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from gtbuild.errors import GtbuildError, blaming
from gtbuild_models.engine import run_folder
from gtbuild_models.engine.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from gtbuild_models.engine.device import Device
from gtbuild_models.engine.limits import Limits
from gtbuild_models.engine.optimizer import Optimizer
from gtbuild_models.engine.processes import SINGLE_PROCESS, Processes
from gtbuild_models.engine.recipe import Schedule
from gtbuild_models.engine.reporting import Reporter
from gtbuild_models.engine.run_log import RunLog
from gtbuild_models.engine.weights import load_exactly
from gtbuild_models.task import Task

LOG_EVERY_STEPS = 20
SAVE_EVERY_S = 300
STUCK_STEPS = 100
STUCK_SPREAD_RATIO = 1e-3  # An output is constant if it varies this much less than its target.
AVERAGE_WARMUP_STEPS = 20


class Trainer:
    """Trains a task in a folder, and resumes from the state there if there is one.

    `header` is saved in each checkpoint. The model is a moving average of the trained weights.
    `data_name` is for the title of the plot.
    """

    def __init__(
        self,
        task: Task,
        schedule: Schedule,
        device: Device,
        run: Path,
        header: dict[str, Any],
        processes: Processes = SINGLE_PROCESS,
        data_name: str = "",
    ) -> None:
        self.task = task
        self.schedule = schedule
        self.device = device
        self.run = run
        self.header = header
        self.processes = processes
        self._title = f"{run}, trained on {data_name}" if data_name else str(run)
        device.place(task.network.train())
        self.average = copy.deepcopy(task.network).eval().requires_grad_(False)
        self.optimizer = Optimizer(task.network, schedule, device)
        self.step = 0
        self.minutes = 0.0
        self.rows: list[dict[str, float]] = []  # The log.
        self.best = Checkpoint({}, {"model": {}})  # The best validated average, with its step and scores.
        self._planned = schedule  # Before any time budget shortened it.
        self._stuck_steps = 0
        if (run / run_folder.STATE).exists():
            self._restore(run / run_folder.STATE)
        # This waits for all processes, so that none writes a state that another has yet to read.
        self._step_function = processes.with_shared_gradients(task)
        self._validated_step = self.step
        if self.step < self.schedule.steps:
            self._validated_step -= self.step % self.schedule.validation_interval

    def fit(self, limits: Limits, reporter: Reporter) -> dict[str, Any]:
        """Train until the schedule or a limit ends. Returns the step and scores of the saved model."""
        with closing(RunLog(self.run, self.rows, self.step, self.processes.is_rank_zero, self._title)) as log:
            with limits.deferring_signals():
                self._train(limits, reporter, log)
            if self.processes.any(limits.signalled):
                raise KeyboardInterrupt
            # What is picked at a stop is not remembered, so stops leave no mark on the final model.
            chosen = self.best if self._validated_step == self.step else self._validate(log, reporter)
            self._save_model(chosen, log)
        return chosen.header | {"trained_steps": self.step, "steps": self.schedule.steps}

    def _train(self, limits: Limits, reporter: Reporter, log: RunLog) -> None:
        fits_schedule = limits.fits_schedule and limits.max_minutes is not None and self.step == 0
        batches = self.task.batches(self.step)
        recent: list[dict[str, Tensor]] = []
        saved_s = time.monotonic()
        stopping = self.step >= limits.last_step(self.schedule.steps)
        with reporter.progress("Training", limits.last_step(self.schedule.steps) - self.step) as advance:
            while not stopping:
                with limits.timing("step"):
                    recent.append(self.train_step(next(batches)))
                self.minutes += limits.seconds["step"][-1] / 60
                advance(1)
                stopping = self._must_stop(limits, fits_schedule)
                validating = self._is_validation_due(limits, fits_schedule)
                if not (stopping or validating or self.step % LOG_EVERY_STEPS == 0):
                    continue
                log.add(self.step, {"minutes": self.minutes, **self._checked_means(recent)})
                recent.clear()
                if validating:
                    with limits.timing("validation"):
                        self.best = self._validate(log, reporter)
                    self._validated_step = self.step
                    stopping = stopping or self._must_stop(limits, fits_schedule)
                save_is_due = validating or time.monotonic() - saved_s > SAVE_EVERY_S
                if stopping or (save_is_due and not self._stuck_steps):
                    with limits.timing("saving"):
                        self._save_state()
                        if limits.signalled or not stopping:  # Otherwise `fit` saves it next.
                            self._save_model(self.best, log)
                    saved_s = time.monotonic()

    def train_step(self, batch: Any) -> dict[str, Tensor]:
        """Update the weights once. The numbers for the log stay on the device, so nothing waits for it."""
        with self.device.autocast():
            result = self._step_function(batch)
        self.optimizer.step(result.losses["loss"], self.schedule.lr_factor(self.step))
        self.step += 1
        self._update_average()
        numbers = {name: loss.detach() for name, loss in result.losses.items()}
        if result.output is not None and result.target is not None:
            numbers["output spread"] = result.output.detach().std(correction=0)
            numbers["target spread"] = result.target.std(correction=0)
        return numbers

    def _update_average(self) -> None:
        # Early on the average is short, or it would still hold the untrained weights.
        decay = min(self.schedule.average_decay, self.step / (self.step + AVERAGE_WARMUP_STEPS))
        trained = self.optimizer.weights
        averaged = dict(self.average.named_parameters())
        get_ema_multi_avg_fn(decay)([averaged[name] for name in trained], list(trained.values()), None)
        for own, other in zip(self.average.buffers(), self.task.network.buffers(), strict=True):
            own.copy_(other)

    def _must_stop(self, limits: Limits, fits_schedule: bool) -> bool:
        """Whether to stop now. With `fits_schedule`, the schedule is first cut to end with the time."""
        steps_left = self.processes.minimum(limits.steps_left())
        if fits_schedule:
            self.schedule = self._planned.shortened(self.step + steps_left)
        at_end = self.step >= limits.last_step(self.schedule.steps)
        return at_end or steps_left == 0 or self.processes.any(limits.signalled)

    def _is_validation_due(self, limits: Limits, fits_schedule: bool) -> bool:
        if self.step == self.schedule.steps:
            return True
        interval = self.schedule.validation_interval
        if fits_schedule:  # An early validation shows how much time the last one will need.
            interval = min(interval, math.ceil(self.schedule.steps / 2))
        if self.step - self._validated_step < interval:
            return False
        return not (fits_schedule and self.processes.any(limits.is_too_late_to_validate()))

    def _checked_means(self, recent: list[dict[str, Tensor]]) -> dict[str, float]:
        """The means of the recent steps' numbers. Raises if training has gone wrong."""
        own = {name: torch.stack([step[name] for step in recent]).mean().item() for name in recent[0]}
        shares = self.processes.gather([own])
        means = {name: sum(share[name] for share in shares) / len(shares) for name in own}
        weights_sum = sum(weights.sum() for weights in self.average.parameters())
        if not math.isfinite(means["loss"] + weights_sum):
            raise self._failure("the loss or the weights became NaN or infinite")
        is_constant = means.pop("output spread", 0) < STUCK_SPREAD_RATIO * means.pop("target spread", 0)
        self._stuck_steps = self._stuck_steps + len(recent) if is_constant else 0
        if self._stuck_steps >= STUCK_STEPS and self.step > self.schedule.warmup_steps:
            raise self._failure(f"the output has been stuck at a constant for {self._stuck_steps} steps")
        return means

    def _failure(self, cause: str) -> GtbuildError:
        kept = " The last good checkpoint is kept." if (self.run / run_folder.STATE).exists() else ""
        return GtbuildError(
            f"{self.run}: stopped at step {self.step}, because {cause}.{kept} "
            "Train into another --out with lower learning rates."
        )

    def _validate(self, log: RunLog, reporter: Reporter) -> Checkpoint:
        """Score the averaged weights. Returns them, or the best earlier ones if those were better."""
        # Photos have many shapes, and cuDNN would search for the best kernels for each of them.
        with torch.backends.cudnn.flags(enabled=torch.backends.cudnn.enabled, benchmark=False):
            scores = self.task.validate(self.average)
        log.add(self.step, {f"val_{name}": value for name, value in scores.items()})
        if scores:
            listed = ", ".join(f"{name} {value:.2f}" for name, value in scores.items())
            reporter.say(f"step {self.step}: validation {listed}")
            criterion = self.task.criterion
            # A schedule of one validation keeps its last weights, even if a time budget added an early one.
            has_rival = self.best.header and self.schedule.validations > 1
            if has_rival and not scores[criterion] < self.best.header["validation"][criterion]:
                return self.best
        weights = {name: tensor.to("cpu", copy=True) for name, tensor in self.average.state_dict().items()}
        return Checkpoint({"step": self.step, "validation": scores}, {"model": weights})

    def _full_header(self) -> dict[str, Any]:
        if self.schedule == self._planned:
            return self.header
        fitted = {run_folder.FITTED_STEPS: self.schedule.steps}
        return self.header | {"settings": self.header.get("settings", {}) | fitted}

    def _save_model(self, chosen: Checkpoint, log: RunLog) -> None:
        """Write the model and the logs. Before the first validation, the model is the newest average."""
        if not self.processes.is_rank_zero:
            return
        header: dict[str, Any] = self._full_header() | {"step": self.step, "validation": {}} | chosen.header
        if self.step < self.schedule.steps:
            header[run_folder.STOPPED_AT] = self.step
        weights = chosen.groups["model"] or self.average.state_dict()
        save_checkpoint(self.run / run_folder.MODEL, Checkpoint(header, {"model": weights}))
        if "settings" in header:  # A time budget may have changed them.
            run_folder.write_settings(self.run, header["settings"])
        log.write()

    def _save_state(self) -> None:
        """All that resuming needs is in this one file, so no crash can leave half of it."""
        progress = {"step": self.step, "minutes": self.minutes, "rows": self.rows, "best": self.best.header}
        groups = {
            "model": self.average.state_dict(),
            "training": self.task.network.state_dict(),
            "best": self.best.groups["model"],
            "optimizer": self.optimizer.tensors(),
        }
        if self.processes.is_rank_zero:
            save_checkpoint(self.run / run_folder.STATE, Checkpoint(self._full_header() | progress, groups))

    def _restore(self, path: Path) -> None:
        header, groups = load_checkpoint(path)
        with blaming(path, "a training state"):
            load_exactly(self.average, groups["model"], path)
            load_exactly(self.task.network, groups["training"], path)
            self.optimizer.load(groups["optimizer"])
            self.step = header["step"]
            self.minutes = header["minutes"]
            self.rows = header["rows"]
            self.best = Checkpoint(header["best"], {"model": groups["best"]})
            fitted_steps = header.get("settings", {}).get(run_folder.FITTED_STEPS, math.inf)
            self.schedule = self._planned.shortened(fitted_steps)
