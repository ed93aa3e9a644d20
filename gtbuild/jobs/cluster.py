"""Building shards as Slurm jobs."""

import os
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import submitit

from gtbuild.errors import GtbuildError
from gtbuild.jobs import slurm
from gtbuild.jobs.build import Work, make_job, prepare
from gtbuild.jobs.folder import claim
from gtbuild.jobs.local import build_here
from gtbuild.jobs.plan import Shard, share_out
from gtbuild.jobs.worker import Outcome, current_entries
from gtbuild.options import Options


@dataclass
class ShareJob(submitit.helpers.Checkpointable):
    """One job's shards. It plans for itself, so after a requeue it goes on where it was."""

    options: Options
    out: Path
    places: frozenset[str]
    workers: int

    def __call__(self) -> list[Outcome]:
        """Return the outcomes that have failures; the others can be read from the shards."""
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit ignores it; we have nothing to save.
        job = make_job(self.options, self.out)
        share = [shard for shard in claim(self.out, job) if shard.place in self.places]
        outcomes = build_here(job.recipe, prepare(job, share, self.out).to_build, self.out, self.workers)
        return [outcome for outcome in outcomes if outcome.failures]


def submit_shards(
    work: Work, options: Options, out: Path, cluster: slurm.Cluster, most_jobs: int
) -> list[submitit.Job[Any]]:
    count = min(most_jobs, -(-len(work.to_build) // cluster.cores), slurm.largest_array())
    places = [frozenset(shard.place for shard in share) for share in share_out(work.to_build, count)]
    calls = [ShareJob(options, out.absolute(), share, cluster.cores) for share in places]
    return slurm.submit(calls, cluster, out, f"gtbuild-{options.command}")


def follow(
    jobs: Sequence[submitit.Job[Any]], work: Work, out: Path, advance: Callable[[int], None]
) -> list[str]:
    """Wait for the jobs, add what they built to the report, and return what went wrong."""
    waiting: dict[str, Shard] = {shard.file: shard for shard in work.to_build}

    def collect() -> None:
        for name in waiting.keys() & set(os.listdir(out)):
            if (entries := current_entries(waiting[name], out)) is not None:
                work.report.add(Outcome(entries, {}))
                advance(len(waiting.pop(name).units))

    slurm.wait(jobs, collect)
    problems = []
    for job in jobs:
        try:
            for outcome in slurm.result_of(job):
                work.report.add(outcome)
        except GtbuildError as error:
            problems.append(str(error))
    collect()
    if not waiting or (work.report.failures and not problems):
        return []
    return [
        *problems[:3],
        f"{len(waiting):,} shards are missing. Run the same command again to submit only those.",
    ]
