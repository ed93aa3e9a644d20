"""Building shards as Slurm jobs."""

import os
import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any

import submitit

from gtbuild.errors import GtbuildError
from gtbuild.jobs import slurm
from gtbuild.jobs.build import Build, FileVersion
from gtbuild.jobs.job import Job
from gtbuild.jobs.plan import share_out
from gtbuild.jobs.worker import Outcome

_MOST_LOGS_SHOWN = 3


@dataclass
class ShareJob(submitit.helpers.Checkpointable):
    """One Slurm job's shards. It plans for itself, so after a requeue it goes on where it was."""

    make_job: Callable[[], Job]
    folder: Path
    slots: frozenset[str]
    workers: int
    overwrite: bool
    superseded: Mapping[str, FileVersion]  # As they were at submission.

    def __call__(self) -> list[Outcome]:
        """Return the outcomes that have failures; the others can be read from the shards."""
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit ignores it; we have nothing to save.
        job = self.make_job()
        build = Build(job, self.folder, self.overwrite)
        build.superseded = self.superseded
        share = [shard for shard in build.shards if shard.slot in self.slots]
        if len(share) < len(self.slots):
            raise GtbuildError("this node finds other photos or labels than the submitting machine did")
        build.start(share)
        failed = [outcome for outcome in build.run_here(self.workers) if outcome.failures]
        if not failed and build.all_shards_exist():  # Nobody may be following the jobs any more.
            build.finish()
        return failed


def submit_shards(
    build: Build, make_job: Callable[[], Job], cluster: slurm.Cluster, most_jobs: int
) -> list[submitit.Job[Any]]:
    """Submit what is left to build. `make_job` is pickled, and gives each Slurm job the same `Job` again."""
    count = min(most_jobs, ceil(len(build.to_build) / cluster.cores), slurm.largest_array())
    calls = [
        ShareJob(
            make_job=make_job,
            folder=build.folder.absolute(),
            slots=frozenset(shard.slot for shard in share),
            workers=cluster.cores,
            overwrite=build.overwrite,
            superseded=build.superseded,
        )
        for share in share_out(build.to_build, count)
    ]
    return slurm.submit(calls, cluster, build.folder, f"gtbuild-{build.job.builder.kind}")


def follow(jobs: Sequence[submitit.Job[Any]], build: Build, advance: Callable[[int], None]) -> list[str]:
    """Wait for the jobs, add what they built to the report, and return what went wrong."""
    waiting = {shard.file: shard for shard in build.to_build}

    def collect() -> None:
        for name in waiting.keys() & set(os.listdir(build.folder)):
            if build.report_if_done(waiting[name]):
                advance(len(waiting.pop(name).units))

    slurm.wait(jobs, collect)
    problems = []
    for job in jobs:
        try:
            for outcome in slurm.result_of(job):
                build.report.add(outcome)
        except GtbuildError as error:
            problems.append(str(error))
    collect()
    only_bad_files = build.report.failures and not problems  # The report names those.
    if not waiting or only_bad_files:
        return []
    advice = f"{len(waiting):,} shards are missing. Run the same command again to submit only those."
    return [*problems[:_MOST_LOGS_SHOWN], advice]
