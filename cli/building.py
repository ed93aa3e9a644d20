"""What `scale-maps` and `homographies` do with their arguments."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gtbuild.errors import GtbuildError
from gtbuild.jobs.build import Work, make_job, prepare
from gtbuild.jobs.folder import claim
from gtbuild.jobs.local import build_here
from gtbuild.jobs.plan import share_out
from gtbuild.manifest import Manifest
from gtbuild.options import Options, default_out
from gtbuild_cli.console import progress
from gtbuild_cli.summary import failure_message, summary_lines

if TYPE_CHECKING:
    from gtbuild.jobs.slurm import Cluster


def build(
    cluster: "Cluster | None",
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
    if cluster and (task[1] > 1 or workers):
        raise click.UsageError(
            "--slurm shares out the work itself; use --jobs and --cores, not --task or --workers"
        )
    out = out or default_out(options)
    job = make_job(options, out)
    share = share_out(claim(out, job, overwrite), task[1])[task[0]]
    work, problems = prepare(job, share, out, overwrite), []
    if save_manifest:
        _save(job.manifest, save_manifest)
    total = sum(len(shard.units) for shard in work.to_build)
    if cluster and work.to_build:
        from gtbuild.jobs.cluster import follow, submit_shards

        submitted = submit_shards(work, options, out, cluster, jobs)
        array = submitted[0].job_id.partition("_")[0]
        click.echo(
            f"Submitted {len(work.to_build):,} shards as {len(submitted)} jobs; `scancel {array}` ends them.",
            err=True,
        )
        if detach:
            click.echo(f"Job {array}. When it has ended: gtbuild verify {shlex.quote(str(out))}")
            return
        with progress("Building on Slurm", total) as advance:
            problems = follow(submitted, work, out, advance)
    else:
        with progress("Building", total) as advance:
            for outcome in build_here(job.recipe, work.to_build, out, workers):
                work.report.add(outcome)
                advance(len(outcome.entries) + len(outcome.failures))
    _conclude(work, options, out, task, problems)


def _conclude(work: Work, options: Options, out: Path, task: tuple[int, int], problems: list[str]) -> None:
    if work.report.failures:
        problems = [*problems, failure_message(work, options, out)]
    click.echo("\n".join(summary_lines(work, out, task)))
    if problems:
        raise click.ClickException("\n".join(problems))
    folder = shlex.quote(str(out))
    click.echo(
        f"Next: gtbuild verify {folder}" if task[1] > 1 else f"Next: gtbuild preview {folder} --out previews"
    )


def _save(manifest: Manifest, path: Path) -> None:
    if manifest.name == "custom":
        manifest = replace(manifest, name=path.stem, title="")
    text = manifest.to_toml()
    if path.exists() and path.read_bytes() != text.encode():
        raise GtbuildError(f"{path}: exists and says something else; give --save-manifest a new name")
    path.write_text(text, encoding="utf-8")
