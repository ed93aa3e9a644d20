"""From options to the shards that are left to build."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from gtbuild.errors import GtbuildError, some_of
from gtbuild.jobs import folder as output
from gtbuild.jobs.job import Job
from gtbuild.jobs.plan import Shard, dearest_first
from gtbuild.jobs.report import Report
from gtbuild.jobs.worker import Outcome, current_entries
from gtbuild.manifest import SCALE_MAPS
from gtbuild.options import Options, manifest_for, with_root
from gtbuild.pipelines.homographies import homographies_job
from gtbuild.pipelines.scale_maps import scale_maps_job
from gtbuild.shards.schema import SCENE_SPLIT

_OWN_DATA_CHOICES = ("format", "columns", "classes", "split_shares", "seed")


@dataclass
class Work:
    job: Job
    to_build: list[Shard]  # Dearest first.
    report: Report  # Starts with what was already done.


def make_job(options: Options, out: Path) -> Job:
    """Find the data set's samples. `out` is where the demo is drawn."""
    manifest = manifest_for(options)
    options = with_root(options, manifest)
    if not options.root:
        from gtbuild.demo import demo_root

        root = demo_root(out, options.command)
    else:
        root = Path(options.root)
    job = (scale_maps_job if options.command == SCALE_MAPS else homographies_job)(manifest, root, options)
    own_data = {key: getattr(manifest, key) for key in _OWN_DATA_CHOICES if manifest.is_own}
    job.request = {"options": asdict(options), "own_data": own_data}
    samples = sum(unit.split != SCENE_SPLIT for unit in job.units)
    if samples == len(job.excluded):
        reasons = "".join(
            f"; {len(names):,} {why}: {some_of(names, 3)}" for why, names in job.skipped.by_reason.items()
        )
        raise GtbuildError(f"{root}: has nothing to build{reasons}")
    if manifest.release_samples not in (0, samples):
        job.remarks.append(f"Found {samples:,} samples, where the release has {manifest.release_samples:,}.")
    return job


def prepare(job: Job, share: Sequence[Shard], out: Path, overwrite: bool = False) -> Work:
    """Find what is missing or stale among some shards of a claimed folder."""
    present, report, to_build = output.files_by_place(out), Report(), []
    for shard in share:
        if overwrite:
            output.remove(out, present[shard.place])
        if (entries := current_entries(shard, out)) is None:
            output.withdraw(out, shard)
            to_build.append(shard)
        else:
            output.remove(out, [name for name in present[shard.place] if name != shard.file])
            report.add(Outcome(entries, {}))
    return Work(job, dearest_first(to_build), report)
