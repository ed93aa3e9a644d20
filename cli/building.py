"""What `scale-maps` and `homographies` do with their arguments."""

import shlex
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gtbuild.errors import GtbuildError
from gtbuild.files import write_atomically
from gtbuild.jobs.build import Build
from gtbuild.jobs.plan import share_out
from gtbuild.manifest import Manifest
from gtbuild.options import Options, default_out
from gtbuild.pipelines.make_job import make_job
from gtbuild_cli.console import progress
from gtbuild_cli.summary import failure_message, summary_lines

if TYPE_CHECKING:
    from gtbuild.jobs.slurm import Cluster


def build_shards(
    cluster: Cluster | None,
    out: Path | None,
    workers: int | None,
    task: tuple[int, int],
    overwrite: bool,
    save_manifest: Path | None,
    jobs: int,
    detach: bool,
    **choices: Any,
) -> None:
    options = Options(**choices)
    task_number, task_count = task
    if cluster and (task_count > 1 or workers):
        raise click.UsageError(
            "--slurm shares out the work itself; use --jobs and --cores, not --task or --workers"
        )
    out = out or default_out(options)
    build = Build(make_job(options, out), out, overwrite)
    build.start(share_out(build.shards, task_count)[task_number])
    if save_manifest:
        _save_manifest(build.job.manifest, save_manifest)

    problems = []
    if cluster and build.to_build:
        problems = _run_on_slurm(build, options, cluster, jobs, detach)
        if detach:
            build.finish()
            return
    else:
        with progress("Building", _units_left(build)) as advance:
            for outcome in build.run_here(workers):
                advance(len(outcome.entries) + len(outcome.failures))
    _conclude(build, options, task, problems)


def _run_on_slurm(build: Build, options: Options, cluster: Cluster, jobs: int, detach: bool) -> list[str]:
    """Submit the jobs, follow them unless detached, and return what went wrong."""
    from gtbuild.jobs.cluster import follow, submit_shards

    submitted = submit_shards(build, partial(make_job, options, build.folder.absolute()), cluster, jobs)
    array_id = submitted[0].job_id.partition("_")[0]
    click.echo(
        f"Submitted {len(build.to_build):,} shards as {len(submitted)} jobs; `scancel {array_id}` ends them.",
        err=True,
    )
    if detach:
        click.echo(f"Job {array_id}. When it has ended: gtbuild verify {shlex.quote(str(build.folder))}")
        return []
    with progress("Building on Slurm", _units_left(build)) as advance:
        return follow(submitted, build, advance)


def _units_left(build: Build) -> int:
    return sum(len(shard.units) for shard in build.to_build)


def _conclude(build: Build, options: Options, task: tuple[int, int], problems: list[str]) -> None:
    if build.report.failures:
        problems = [*problems, failure_message(build, options)]
    if not problems:
        build.finish()
    click.echo("\n".join(summary_lines(build, task)))
    if problems:
        if not build.has_the_index() or build.all_shards_exist():
            problems.insert(0, f"{build.folder} keeps its earlier shards until their replacements exist.")
        raise click.ClickException("\n".join(problems))
    folder = shlex.quote(str(build.folder))
    _, task_count = task
    if task_count > 1:
        click.echo(f"Next: gtbuild verify {folder}")
    else:
        click.echo(f"Next: gtbuild preview {folder} --out previews")


def _save_manifest(manifest: Manifest, path: Path) -> None:
    if manifest.name == "custom":
        manifest = replace(manifest, name=path.stem, title="")
    content = manifest.to_toml().encode()
    if path.exists() and path.read_bytes() != content:
        raise GtbuildError(f"{path}: exists and says something else; give --save-manifest a new name")
    write_atomically(path, content)
