"""From a command's options to its job."""

from dataclasses import asdict
from pathlib import Path

from gtbuild.errors import GtbuildError, some_of
from gtbuild.jobs.job import Job
from gtbuild.manifest import OWN_DATA_CHOICES, SCALE_MAPS, Manifest
from gtbuild.options import Options, manifest_for, with_root


def make_job(options: Options, out: Path) -> Job:
    """Find the data set's samples. `out` is where the demo is drawn."""
    manifest = manifest_for(options)
    options = with_root(options, manifest)
    job = _pipeline_job(manifest, _root(options, out), options)
    job.options = asdict(options)
    if manifest.is_own:
        job.own_data = {key: getattr(manifest, key) for key in OWN_DATA_CHOICES}

    samples = sum(not unit.is_scene for unit in job.units)
    if samples == len(job.excluded):
        skipped = job.skipped.by_reason.items()
        reasons = "".join(f"; {len(names):,} {why}: {some_of(names, 3)}" for why, names in skipped)
        raise GtbuildError(f"{options.root}: has nothing to build{reasons}")
    if manifest.release_samples not in (0, samples):
        job.remarks.append(f"Found {samples:,} samples, where the release has {manifest.release_samples:,}.")
    return job


def absent_input(options: Options) -> str | None:
    """The first manifest, folder or label file that the options name and that is not there."""
    needed = [options.labels]
    if not (options.labels_only and options.labels):
        needed.insert(0, options.root)
    if Path(options.dataset).is_absolute():
        needed.insert(0, options.dataset)
    return next((path for path in needed if path and not Path(path).exists()), None)


# The imports below wait until they are needed, so that a run loads only its own pipeline.


def _root(options: Options, out: Path) -> Path:
    if options.root:
        return Path(options.root)
    from gtbuild.demo import demo_root

    return demo_root(out, options.command)


def _pipeline_job(manifest: Manifest, root: Path, options: Options) -> Job:
    if options.command == SCALE_MAPS:
        from gtbuild.pipelines.scale_maps import scale_maps_job

        return scale_maps_job(manifest, root, options)
    from gtbuild.pipelines.homographies import homographies_job

    return homographies_job(manifest, root, options)
