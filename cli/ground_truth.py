"""The `gtbuild` command. Heavy modules load inside the commands, so that `--help` is quick."""

import atexit
import gc
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gtbuild.errors import GtbuildError, some_of
from gtbuild.manifest import HOMOGRAPHIES, SCALE_MAPS, SPLITS, find_manifest, shipped_manifests
from gtbuild.options import Options
from gtbuild.reports.export.request import FORMATS, ExportOptions
from gtbuild_cli.build_options import (
    labels_only_options,
    own_data_options,
    run_options,
    scale_options,
    source_options,
    stacked,
    view_options,
    workers_option,
)
from gtbuild_cli.console import Commands, progress
from gtbuild_cli.slurm_options import slurm_options, take_cluster

if TYPE_CHECKING:
    from gtbuild.shards.reader import Shards

_MOST_NAMES = 20
# At Python's default of 700, looking for garbage takes a tenth of the time that the imports take.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000

build_options = stacked(
    run_options,
    own_data_options,
    slurm_options,
    click.option(
        "--jobs", type=click.IntRange(1), default=16, show_default=True, help="Slurm: at most this many."
    ),
)
shards_argument = click.argument("shards", type=click.Path(path_type=Path))


def _two_cameras(ctx: click.Context, param: click.Parameter, value: str | None) -> tuple[str, str] | None:
    if value is None:
        return None
    first, comma, second = value.partition(",")
    if not comma:
        raise click.BadParameter("give the names of two cameras, with a comma between them")
    return first.strip(), second.strip()


def _open_split(folder: Path, split: str | None) -> Shards:
    from gtbuild.shards.reader import open_shards

    shards = open_shards(folder, split)
    if not shards:
        raise GtbuildError(f"{folder}: has no {split} samples")
    return shards


@click.group(cls=Commands)
@click.version_option(package_name="gtbuild")
def main() -> None:
    """Build ground truth for crowd counting.

    A second command, `cli`, trains a model on it and predicts counts: see `cli --help`.
    """
    # Work is spread over processes. Threads within each would fight for cores, and could change rounding.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = "1"
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # Collecting numba's objects at exit would take as long as a small job.


@main.command("scale-maps")
@source_options
@scale_options
@build_options
def scale_maps(**arguments: Any) -> None:
    """Find head sizes, and write four-band density maps."""
    from gtbuild_cli.building import build_shards

    build_shards(take_cluster(arguments), command=SCALE_MAPS, **arguments)


@main.command()
@source_options
@view_options
@build_options
def homographies(**arguments: Any) -> None:
    """Fit homographies between views, and write matching maps."""
    from gtbuild_cli.building import build_shards

    build_shards(take_cluster(arguments), command=HOMOGRAPHIES, **arguments)


@main.command()
def datasets() -> None:
    """List the data sets that gtbuild knows."""
    for manifest in sorted(shipped_manifests(), key=lambda manifest: manifest.command != SCALE_MAPS):
        click.echo(f"{manifest.name:<11} {manifest.command:<13} {manifest.title}")
        details = {
            "folder": manifest.folder,
            "from": manifest.source,
            "labels by": manifest.credit,
            "terms": manifest.terms,
            "tested on": manifest.tested_on,
        }
        for label, text in details.items():
            if text:
                click.echo(f"    {label + ':':<11}{text}")


@main.command()
@shards_argument
def verify(shards: Path) -> None:
    """Test every checksum, and name what is missing or stale."""
    from gtbuild.jobs.verify import verify as check_shards
    from gtbuild.pipelines.make_job import absent_input, make_job
    from gtbuild.shards.index import read_index

    index = read_index(shards)
    options = Options(**index.options)
    absent = absent_input(options)  # Shards are often copied to where the photos are not.
    job = None if absent else make_job(options, shards)
    with progress("Verifying", len(index.shards)) as advance:
        verdict = check_shards(shards, index, job, advance)
    if absent:
        click.echo(f"Not compared with the photos and labels: {absent} is not there")
    if verdict.unlisted:
        click.echo(f"Not part of this set: {len(verdict.unlisted):,} files of a build that has not finished")

    faults = {"missing": verdict.missing, "damaged": verdict.damaged, "stale": verdict.stale}
    lines = [
        f"{len(names):,} {fault}: {some_of(names, _MOST_NAMES)}" for fault, names in faults.items() if names
    ]
    if lines:
        lines = [f"{shards} is not whole.", *lines, "To complete it:"]
        if verdict.damaged:
            lines.append("  " + shlex.join(["rm", *(str(shards / name) for name in verdict.damaged)]))
        lines.append("  " + options.command_line(shards))
        raise click.ClickException("\n".join(lines))
    click.echo(f"{shards}: complete and sound; {verdict.samples:,} samples in {len(index.shards):,} shards")


@main.command()
@shards_argument
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), default="previews", show_default=True
)
@click.option("--split", type=click.Choice(SPLITS), help="Only this split.")
@click.option("--count", type=click.IntRange(1), default=6, show_default=True, help="Samples, evenly spread.")
@click.option("--name", "names", multiple=True, help="This sample instead; may be repeated.")
@click.option(
    "--pair",
    metavar="A,B",
    callback=_two_cameras,
    help="Multi-view: these two cameras.  [default: the pairs that fit worst]",
)
def preview(
    shards: Path,
    out: Path,
    split: str | None,
    count: int,
    names: tuple[str, ...],
    pair: tuple[str, str] | None,
) -> None:
    """Draw some samples with their ground truth."""
    from gtbuild.reports.preview import write_previews

    for path in write_previews(_open_split(shards, split), out, count, names, pair):
        click.echo(path)


@main.command()
@source_options
@own_data_options
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), default=".", help="For the page and its JSON."
)
@click.option("--views", is_flag=True, help="With `demo` or `custom`: the multi-view data.")
@labels_only_options
@workers_option
def audit(out: Path, views: bool, workers: int | None, **choices: Any) -> None:
    """Look for faults in a data set, and write them up as one HTML page and as JSON."""
    from gtbuild.reports.audit import write_audit

    command = find_manifest(choices["dataset"], HOMOGRAPHIES if views else None).command
    click.echo("\n".join(write_audit(Options(command, **choices), out, workers, progress)))


@main.command()
@shards_argument
@click.option("--format", type=click.Choice(FORMATS), required=True, help="`points` is DM-Count's layout.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True)
@click.option("--split", type=click.Choice(SPLITS), help="Only this split.")
@click.option(
    "--val-share",
    type=click.FloatRange(0, 0.9),
    help="Of the training photos, where the shards have no val split.  [default: 0.1; coco, masks: 0]",
)
@click.option("--fold", type=int, help="Cross-validation: this fold is the test split.")
@click.option("--official-split", is_flag=True, help="Keep training photos that are copies of test photos.")
@click.option(
    "--crop-size",
    type=click.IntRange(0),
    metavar="PX",
    help="Enlarge photos whose short side is below this.  [default: the code base's crop]",
)
@click.option(
    "--head-sizes", is_flag=True, help="bayesian: the head size as third column, not the neighbour distance."
)
@click.option("--overwrite", is_flag=True, help="Replace an earlier export. Other files are never replaced.")
@workers_option
def export(shards: Path, overwrite: bool, workers: int | None, **choices: Any) -> None:
    """Write shards out in the layout of another code base."""
    from gtbuild.reports.export.run import Export

    job = Export(shards, ExportOptions(**choices), overwrite)
    with progress("Exporting", len(job.items)) as advance:
        summary = job.run(workers, advance)
    click.echo("\n".join(summary))
