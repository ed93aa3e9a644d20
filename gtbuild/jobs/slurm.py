"""Submitting calls as a Slurm job array through submitit, and following them."""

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
MOST_SQUEUE_FAILURES = 20  # In a row. A controller that restarts fails a few.
_LOG_LINES = 15
_WARNING_S = 90  # How long before its time is up a job is warned, unless that is over a quarter of its time.
_USUAL_MAX_ARRAY_SIZE = 1001
_ANSWER_S = 60
# Short jobs are seen to end at once, and long ones do not burden the controller.
_FIRST_PAUSE_S = 0.5
_PAUSE_GROWTH = 1.1
_LONGEST_PAUSE_S = 15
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
    words = (cluster.partition, cluster.account, cluster.memory, *cluster.sbatch, str(folder))
    if any("\n" in word for word in words if word):
        raise GtbuildError("Slurm options must be single lines")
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
        signal_delay_s=min(_WARNING_S, 60 * cluster.minutes // 4),
        array_parallelism=len(calls),
        stderr_to_stdout=True,
        wckey=None,
        additional_parameters=_sbatch_parameters(cluster.sbatch),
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


def _sbatch_parameters(options: Sequence[str]) -> dict[str, str | bool]:
    """Spelt as submitit spells them, these replace its own. Of two lines, sbatch would obey the last."""
    parameters: dict[str, str | bool] = {}
    for option in options:
        key, equals, value = option.lstrip("-").partition("=")
        if not re.fullmatch(r"[\w-]+", key):
            raise GtbuildError(f"--sbatch takes KEY=VALUE, not {option!r}")
        parameters[key.replace("-", "_")] = value if equals else True
    return parameters


def largest_array() -> int:
    _require_slurm()
    config = _ask("scontrol", "show", "config").stdout
    stated = re.search(r"^MaxArraySize\s*=\s*(\d+)", config, re.MULTILINE)
    return max(int(stated[1]), 1) if stated else _USUAL_MAX_ARRAY_SIZE


def wait(jobs: Sequence[submitit.Job[Any]], tick: Callable[[], None]) -> None:
    """Return when the queue holds none of the jobs, and call `tick` after each look at it.

    submitit would ask `sacct`, which some clusters lack.
    """
    ids = {job.job_id for job in jobs}
    pause_s = _FIRST_PAUSE_S
    failures = 0
    while True:
        # By user number: the name in the environment may be another one, as under sudo.
        queue = _ask("squeue", "--noheader", "--all", "--array", "--format=%i", f"--user={os.getuid()}")
        tick()
        if queue.returncode == 0:
            failures = 0
            if ids.isdisjoint(queue.stdout.split()):
                return
        else:
            failures += 1
            if all(map(_has_succeeded, jobs)):
                return
            if failures == MOST_SQUEUE_FAILURES:
                raise GtbuildError(
                    f"squeue failed {failures} times in a row ({queue.stderr.strip() or 'with no message'}), "
                    f"so job {jobs[0].job_id} cannot be followed. It may still be running: see the logs in "
                    f"{jobs[0].paths.folder}, and run the same command again when it has ended."
                )
        time.sleep(pause_s)
        pause_s = min(pause_s * _PAUSE_GROWTH, _LONGEST_PAUSE_S)


def _ask(*command: str) -> subprocess.CompletedProcess[str]:
    """Run one of Slurm's queries. Variables such as SQUEUE_STATES would hide jobs from it."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        return subprocess.run(
            command, capture_output=True, text=True, errors="replace", env=environment, timeout=_ANSWER_S
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "", f"no answer in {_ANSWER_S} s")


def _has_succeeded(job: submitit.Job[Any]) -> bool:
    """A job that ran out of time also leaves a result, which is an error, and is then requeued."""
    if not job.paths.result_pickle.exists():
        return False
    outcome, _value = pickle_load(job.paths.result_pickle)
    return outcome == "success"


def result_of(job: submitit.Job[Any]) -> Any:
    """What an ended job returned. A job that failed or was cancelled is refused, with the end of its log."""
    if _has_succeeded(job):
        _outcome, value = pickle_load(job.paths.result_pickle)
        return value
    log = job.paths.stdout
    if not log.exists():
        raise GtbuildError(f"Job {job.job_id} left the queue before it started.")
    end = "\n    ".join(log.read_text(errors="replace").splitlines()[-_LOG_LINES:])
    raise GtbuildError(f"Job {job.job_id} did not finish. Its log, {log}, ends:\n    {end}")


def _require_slurm() -> None:
    for program in ("sbatch", "srun", "squeue", "scontrol"):
        if not shutil.which(program):
            raise GtbuildError(f"--slurm needs {program} on PATH. With another scheduler, use --task I/N.")


@contextmanager
def _outside_any_job() -> Iterator[None]:
    """Keep new jobs from inheriting the CPU binding and memory settings of a job that submits them."""
    in_job = "SLURM_JOB_ID" in os.environ
    kept = {
        name: value
        for name, value in os.environ.items()
        if name in _KEPT_VARIABLES or (name.startswith("SBATCH_") and not in_job)
    }
    with submitit.helpers.clean_env():
        os.environ.update(kept)
        yield
