"""Submitting calls as a Slurm job array through submitit, and following them."""

import getpass
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError, pickle_load

from gtbuild.errors import GtbuildError

LOG_FOLDER = "slurm"
REQUEUES = 20
_LOG_LINES = 15
# These describe the cluster or the user's wishes, and not the job that we may be running in.
_KEPT_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS")


@dataclass(frozen=True)
class Cluster:
    """What each job asks for. None leaves the choice to the cluster."""

    partition: str | None
    account: str | None
    minutes: int
    memory: str | None
    cores: int
    sbatch: Sequence[str]  # KEY=VALUE, or KEY alone.


def submit(
    calls: Sequence[Callable[[], Any]], cluster: Cluster, folder: Path, name: str
) -> list[submitit.Job[Any]]:
    """Submit one job per call. Logs go to `folder`/slurm."""
    _require_slurm()
    pairs = (option.lstrip("-").partition("=") for option in cluster.sbatch)
    # Spelt as submitit spells them, they replace its own. Of two lines, sbatch would obey the last.
    extra = {key.replace("-", "_"): value if equals else True for key, equals, value in pairs}
    words = (cluster.partition, cluster.account, cluster.memory, *cluster.sbatch, str(folder))
    if "\n" in "".join(filter(None, words)) or not all(re.fullmatch(r"\w+", key) for key in extra):
        raise GtbuildError("Slurm options must be single lines, and --sbatch takes KEY=VALUE")
    executor = submitit.SlurmExecutor(folder / LOG_FOLDER, max_num_timeout=REQUEUES)
    executor.update_parameters(
        job_name=name,
        partition=cluster.partition,
        account=cluster.account,
        time=cluster.minutes,
        mem=cluster.memory,
        cpus_per_task=cluster.cores,
        # Some Slurm releases do not hand the job's cores on to its step.
        srun_args=[f"--cpus-per-task={cluster.cores}"],
        signal_delay_s=min(90, 15 * cluster.minutes),
        array_parallelism=len(calls),
        stderr_to_stdout=True,
        wckey=None,
        additional_parameters=extra,
    )
    try:
        with _outside_any_job():
            return executor.submit_array(calls)
    except FailedJobError as error:
        raise GtbuildError(f"Slurm refused the jobs: {str(error).strip()}") from None
    except FailedSubmissionError:
        raise GtbuildError(
            "sbatch printed no `job NUMBER`, so the jobs cannot be followed. See `squeue` for whether they "
            "run, and leave out --sbatch options that change its output, such as parsable or quiet."
        ) from None


def largest_array() -> int:
    _require_slurm()
    config = subprocess.run(["scontrol", "show", "config"], capture_output=True, text=True).stdout
    stated = re.search(r"^MaxArraySize\s*=\s*(\d+)", config, re.MULTILINE)
    return max(int(stated[1]), 1) if stated else 1001


def wait(jobs: Sequence[submitit.Job[Any]], tick: Callable[[], None]) -> None:
    """Return when the queue holds none of the jobs. submitit would ask `sacct`, which some clusters lack."""
    ids, pause_s = {job.job_id for job in jobs}, 0.5
    while True:
        command = ["squeue", "--noheader", "--all", "--array", "--format=%i", f"--user={getpass.getuser()}"]
        queue = subprocess.run(command, capture_output=True, text=True)
        tick()
        if queue.returncode == 0 and not ids & set(queue.stdout.split()):
            return
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.1, 15)


def result_of(job: submitit.Job[Any]) -> Any:
    """What an ended job returned. A job that failed or was cancelled is refused, with the end of its log."""
    if job.paths.result_pickle.exists():
        outcome, value = pickle_load(job.paths.result_pickle)
        if outcome == "success":
            return value
    log = job.paths.stdout
    if not log.exists():
        raise GtbuildError(f"Job {job.job_id} left the queue before it started.")
    end = "\n    ".join(log.read_text(errors="replace").splitlines()[-_LOG_LINES:])
    raise GtbuildError(f"Job {job.job_id} did not finish. Its log, {log}, ends:\n    {end}")


def _require_slurm() -> None:
    if missing := [name for name in ("sbatch", "srun", "squeue", "scontrol") if not shutil.which(name)]:
        raise GtbuildError(f"--slurm needs {missing[0]} on PATH. With another scheduler, use --task I/N.")


@contextmanager
def _outside_any_job() -> Iterator[None]:
    """Keep new jobs from inheriting the CPU binding and memory settings of a job that submits them."""
    in_job = "SLURM_JOB_ID" in os.environ
    kept = {
        k: v
        for k, v in os.environ.items()
        if k in _KEPT_VARIABLES or (k.startswith("SBATCH_") and not in_job)
    }
    with submitit.helpers.clean_env():
        os.environ.update(kept)
        yield
