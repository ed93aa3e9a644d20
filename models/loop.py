"""The one training loop. A `Task` brings the network, its batches, its losses and its validation."""

import copy
import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from gtbuild.errors import GtbuildError, blaming
from gtbuild_models import run_folder
from gtbuild_models.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from gtbuild_models.device import Device
from gtbuild_models.optimizer import Optimizer
from gtbuild_models.reporter import Reporter
from gtbuild_models.run_log import RunLog
from gtbuild_models.schedule import Schedule
from gtbuild_models.stopping import Limits
from gtbuild_models.task import Task
from gtbuild_models.team import ALONE, Team
from gtbuild_models.weights import load_exactly

LOG_EVERY_STEPS = 20
SAVE_EVERY_S = 300
STUCK_STEPS = 100
STUCK_SPREAD_RATIO = 1e-3


class Trainer:
    """Trains a task in a folder, going on from the state there if there is one."""

    def __init__(
        self,
        task: Task,
        schedule: Schedule,
        device: Device,
        run: Path,
        header: dict[str, Any],
        team: Team = ALONE,
    ) -> None:
        self.task, self.schedule, self.device, self.run, self.header = task, schedule, device, run, header
        device.place(task.network.train())
        self.average = copy.deepcopy(task.network).eval().requires_grad_(False)
        self.optimizer = Optimizer(task.network, schedule, device)
        self.step, self.minutes, self.stuck_steps = 0, 0.0, 0
        self.rows: list[dict[str, float]] = []
        self.best: dict[str, Any] = {}
        self.best_weights: dict[str, Tensor] = {}
        if (run / run_folder.STATE).exists():
            self._restore(run / run_folder.STATE)
        # This waits for the whole team, so the leader writes no state that another has yet to read.
        self.team, self._step = team, team.stepper(task)

    def fit(self, limits: Limits, reporter: Reporter) -> dict[str, Any]:
        """Train until the schedule or a limit ends. Returns the step and scores of the saved model."""
        last_step = min(self.schedule.steps, limits.max_steps or self.schedule.steps)
        with closing(RunLog(self.run, self.rows, self.step, self.team.leads)) as log:
            with limits.deferring_signals(), reporter.progress("Training", last_step - self.step) as advance:
                saved_s = time.monotonic()
                for stopping in self._stretches(last_step, limits, log, advance):
                    if validating := self._is_validation_step():
                        self.best, self.best_weights = self._better_model(log, reporter)
                    due = validating or time.monotonic() - saved_s > SAVE_EVERY_S
                    if stopping or (due and not self.stuck_steps):
                        self._save_state()
                        saved_s = time.monotonic()
                        if not stopping or limits.signalled:
                            self._publish(self.best, self.best_weights, log)
            if self.team.any(limits.signalled):
                raise KeyboardInterrupt
            # What is picked at a stop is not remembered, so stops leave no mark on the final model.
            scored = self._is_validation_step()
            chosen, weights = (self.best, self.best_weights) if scored else self._better_model(log, reporter)
            self._publish(chosen, weights, log)
        return chosen | {"trained_steps": self.step, "steps": self.schedule.steps}

    def _stretches(
        self, last_step: int, limits: Limits, log: RunLog, advance: Callable[[int], None]
    ) -> Iterator[bool]:
        """Train, pausing whenever recent steps are checked and logged. The last pause yields True."""
        batches, window, since_s = self.task.batches(self.step), [], time.monotonic()
        stopping = self.step >= last_step
        while not stopping:
            window.append(self.train_step(next(batches)))
            advance(1)
            stopping = self.step == last_step or self.team.any(limits.reached())
            if stopping or self._is_validation_step() or self.step % LOG_EVERY_STEPS == 0:
                now_s = time.monotonic()
                self.minutes += (now_s - since_s) / 60
                log.add(self.step, {"minutes": self.minutes, **self._checked_means(window)})
                window, since_s = [], now_s
                yield stopping

    def _is_validation_step(self) -> bool:
        every = math.ceil(self.schedule.steps / self.schedule.validations)
        return self.step % every == 0 or self.step == self.schedule.steps

    def train_step(self, batch: Any) -> dict[str, Tensor]:
        with self.device.autocast():
            result = self._step(batch)
        self.optimizer.step(result.losses["loss"], self.step)
        self.step += 1
        self._update_average()
        spreads = {
            name: values.std(correction=0)
            for name, values in (("output spread", result.output), ("target spread", result.target))
            if values is not None
        }
        return {name: value.detach() for name, value in (result.losses | spreads).items()}

    def _update_average(self) -> None:
        # Early on the average is short, or it would still hold the untrained weights.
        decay = min(self.schedule.average_decay, self.step / (self.step + 20))
        pairs = zip(self.average.parameters(), self.task.network.parameters(), strict=True)
        averaged, trained = zip(*(pair for pair in pairs if pair[1].requires_grad), strict=True)
        get_ema_multi_avg_fn(decay)(list(averaged), list(trained), None)
        for own, other in zip(self.average.buffers(), self.task.network.buffers(), strict=True):
            own.copy_(other)

    def _checked_means(self, window: list[dict[str, Tensor]]) -> dict[str, float]:
        """Read the recent steps' numbers. Doing so only now lets a GPU run ahead of Python."""
        means = {name: torch.stack([step[name] for step in window]).mean().item() for name in window[0]}
        shares = self.team.gather(means)
        means = {name: sum(share[name] for share in shares) / len(shares) for name in means}
        weights_sum = sum(weights.sum() for weights in self.average.parameters())
        if not math.isfinite(means["loss"] + weights_sum):
            raise self._failure("the loss or the weights became NaN or infinite")
        flat = means.pop("output spread", 0) < STUCK_SPREAD_RATIO * means.pop("target spread", 0)
        self.stuck_steps = self.stuck_steps + len(window) if flat else 0
        if self.stuck_steps >= STUCK_STEPS and self.step > self.schedule.warmup_steps:
            raise self._failure(f"the output has been stuck at a constant for {self.stuck_steps} steps")
        return means

    def _failure(self, cause: str) -> GtbuildError:
        kept = " The last good checkpoint is kept." if (self.run / run_folder.STATE).exists() else ""
        return GtbuildError(
            f"{self.run}: stopped at step {self.step}, because {cause}.{kept} "
            "Train into another --out with lower learning rates."
        )

    def _better_model(self, log: RunLog, reporter: Reporter) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """Validate the averaged weights. Returns them, or the best earlier ones, with their scores."""
        scores = self.task.validate(self.average)
        log.add(self.step, {f"val_{name}": value for name, value in scores.items()})
        if scores:
            reporter.say(
                f"step {self.step}: validation " + ", ".join(f"{k} {v:.2f}" for k, v in scores.items())
            )
            if self.best and not scores[self.task.criterion] < self.best["validation"][self.task.criterion]:
                return self.best, self.best_weights
        weights = {name: tensor.to("cpu", copy=True) for name, tensor in self.average.state_dict().items()}
        return {"step": self.step, "validation": scores}, weights

    def _publish(self, chosen: dict[str, Any], weights: dict[str, Tensor], log: RunLog) -> None:
        """Write the model and the logs. Before the first validation the model is the newest average."""
        if not self.team.leads:
            return
        header = self.header | (chosen or {"step": self.step, "validation": {}})
        groups = {"model": weights or self.average.state_dict()}
        save_checkpoint(self.run / run_folder.MODEL, Checkpoint(header, groups))
        log.write()

    def _save_state(self) -> None:
        """Everything that going on needs is in this one file, so no crash can tear it apart."""
        if not self.team.leads:
            return
        progress = {"step": self.step, "minutes": self.minutes, "rows": self.rows, "best": self.best}
        groups = {
            "model": self.average.state_dict(),
            "training": self.task.network.state_dict(),
            "best": self.best_weights,
            "optimizer": self.optimizer.tensors(),
        }
        save_checkpoint(self.run / run_folder.STATE, Checkpoint(self.header | progress, groups))

    def _restore(self, path: Path) -> None:
        state = load_checkpoint(path)
        with blaming(path, "a training state"):
            load_exactly(self.average, state.groups["model"], path)
            load_exactly(self.task.network, state.groups["training"], path)
            self.optimizer.load(state.groups["optimizer"])
            self.step, self.minutes = state.header["step"], state.header["minutes"]
            self.rows, self.best = state.header["rows"], state.header["best"]
            self.best_weights = state.groups["best"]
