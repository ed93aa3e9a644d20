"""Training as a Slurm job that saves, requeues itself and goes on."""

import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import submitit

from gtbuild.errors import GtbuildError
from gtbuild.jobs import slurm


@dataclass
class TrainingJob:
    """Runs Python with these arguments. submitit calls `checkpoint` on Slurm's warning, and then requeues."""

    arguments: Sequence[str]
    _child: int = 0

    def __call__(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: self._stop_child())
        # The child starts with the warning blocked: torchrun would die of it before its workers had saved.
        command = [sys.executable, *self.arguments]
        self._child = os.posix_spawn(sys.executable, command, os.environ, setsigmask=[signal.SIGUSR2])
        code = os.waitstatus_to_exitcode(os.waitpid(self._child, 0)[1])
        if code:
            raise GtbuildError(f"training ended with exit code {code}")

    def checkpoint(self) -> submitit.helpers.DelayedSubmission:
        self._stop_child()
        with suppress(ChildProcessError):
            os.waitpid(self._child or -1, 0)
        return submitit.helpers.DelayedSubmission(TrainingJob(self.arguments))

    def _stop_child(self) -> None:
        if self._child:
            with suppress(ProcessLookupError):
                os.kill(self._child, signal.SIGTERM)


def submit_training(
    arguments: Sequence[str], cluster: slurm.Cluster, gpus: int, run: Path
) -> submitit.Job[Any]:
    """`arguments` are Python's, such as `-m MODULE train ...`. Several GPUs get a process each."""
    if gpus > 1:
        arguments = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={gpus}", *arguments]
    if gpus:
        cluster = replace(cluster, sbatch=[f"gres=gpu:{gpus}", *cluster.sbatch])
    return slurm.submit([TrainingJob(arguments)], cluster, run, "gtbuild-train")[0]


def follow_training(job: submitit.Job[Any], say: Callable[[str], None]) -> None:
    """Pass on the job's log until it has left the queue."""
    shown = 0

    def show_new_lines() -> None:
        nonlocal shown
        log = job.paths.stdout.read_text(errors="replace") if job.paths.stdout.exists() else ""
        lines = log.split("\n")[:-1]  # The last line may be half written.
        for line in lines[shown:]:
            if not line.startswith("submitit"):
                say(line)
        shown = max(shown, len(lines))

    slurm.wait([job], show_new_lines)
    slurm.result_of(job)
