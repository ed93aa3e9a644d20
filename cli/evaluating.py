"""`cli evaluate` and `cli compare`. Heavy imports wait inside the commands, so --help is quick."""

import errno
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gtbuild.errors import some_of
from gtbuild_cli.build_options import stacked
from gtbuild_cli.trainer_options import (
    PATH,
    REPORTER,
    RUN,
    data_option,
    device_option,
    open_data,
    refuse_options,
    require_train_extra,
)

if TYPE_CHECKING:
    from gtbuild_models.evaluation import ScoringRequest

_RULES = {"within 4 px": "_4px", "within 8 px": "", "NWPU's rule": "_head"}  # And their scores' suffixes.
_scoring_options = stacked(
    data_option,
    click.option(
        "--split",
        type=click.Choice(["train", "val", "test", "all"]),
        help="[default: test; of another data set that has none: val, or else all]",
    ),
    click.option("--views", type=click.IntRange(1), help="Multi-view: score groups of this many cameras."),
    click.option(
        "--skip-seen", is_flag=True, help="Leave out photos that a run learned from, and name them."
    ),
    click.option("--allow-seen", is_flag=True, help="Score photos that a run learned from, and name them."),
    click.option(
        "--missing",
        type=click.Choice(["skip", "zero"]),
        help="Files: leave out the photos that have no row, or count 0 there. [default: refuse]",
    ),
    click.option("--skip-unknown", is_flag=True, help="Files: pass over names that are not in the shards."),
    click.option(
        "--export",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="Files: the names and pixels are those of this folder from `gtbuild export`.",
    ),
    click.option("--encoding", default="", metavar="NAME", help="Files: such as cp1252. [default: UTF-8]"),
    click.option("--json", "as_json", is_flag=True, help="Print one JSON object."),
    device_option,
)


def _request(sources: Sequence[Path], options: dict[str, Any]) -> ScoringRequest:
    require_train_extra()
    from gtbuild_models.evaluation import ScoringRequest
    from gtbuild_models.scoring.sources import is_prediction_file

    if options["skip_seen"] and options["allow_seen"]:
        raise click.UsageError("Give either --skip-seen or --allow-seen.")
    given = {f"--{name}".replace("_", "-"): value for name, value in options.items()}
    are_files = list(map(is_prediction_file, sources))
    if all(are_files):
        refuse_options(
            "a file of predictions", {name: given[name] for name in ("--skip-seen", "--allow-seen")}
        )
    if not any(are_files):
        for_files = ("--missing", "--skip-unknown", "--export", "--encoding")
        refuse_options("a run", {name: given[name] for name in for_files})
    return ScoringRequest(**options, reporter=REPORTER)


@click.command()
@click.argument("run", type=RUN, metavar="RUN|FILE.csv")
@_scoring_options
@click.option("--out", type=PATH, help="Where the CSV file and the plot go. [default: RUN/evaluation]")
def evaluate(
    run: Path, data: Path | None, views: int | None, out: Path | None, as_json: bool, **options: Any
) -> None:
    """Score a run, or another program's predictions, against the labels.

    RUN is a run's folder, a model file, or `pretrained`. FILE.csv has the columns name,count, or name,x,y
    in pixels of the original photos.
    """
    request = _request([run], options)
    from gtbuild_models.scoring import sources

    shards = open_data(data, views)
    result = sources.evaluate(run, shards, request)
    click.echo(json.dumps(result.summary) if as_json else "\n".join(_score_lines(result.summary)))
    out = out or sources.folder_for_results(run)
    if not out:
        REPORTER.say("Give --out for the table of photos and the plot.")
        return
    name = f"{shards.folder.name}-{result.summary['split']}"
    name += f"-{views}-views" if views else ""
    name += "-unseen" if request.skip_seen else ""
    title = f"{Path(*run.parts[-2:])} on {shards.folder.name}"
    try:
        REPORTER.say(f"Wrote {some_of(result.write(out, name, title, [run] if run.is_file() else []))}")
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EROFS):
            raise
        REPORTER.say(f"{out} is read-only. Give --out for the table of photos and the plot.")


def _score_lines(summary: dict[str, Any]) -> Iterator[str]:
    from gtbuild_models.evaluation import LISTS, how_many, unit_of

    scored = how_many(summary)
    width = max(len(scored), 7)
    yield f"{'':16}{unit_of(summary):>{width}}{'MAE':>9}{'RMSE':>9}{'NAE':>8}{'bias':>9}"
    groups = [(summary["split"], summary)]
    groups += [(f"fold {row['fold']}", row) for row in summary.get("folds", [])]
    groups += [(f"{row['heads']} heads", row) for row in summary["by_crowd_size"]]
    groups += [(f"by {name}".replace("_", " "), row) for name, row in summary.get("baselines", {}).items()]
    for label, row in groups:
        nae = "-" if row["nae"] is None else f"{row['nae']:.3f}"
        size = scored if row is summary else row.get("images", scored)
        yield f"{label:16}{size:>{width}}{row['mae']:9.2f}{row['rmse']:9.2f}{nae:>8}{row['bias']:+9.2f}"
    if "game1" in summary:
        yield "GAME(1-3): " + ", ".join(f"{summary[f'game{level}']:.2f}" for level in (1, 2, 3))
    if "f1" in summary:
        yield f"{'Heads found':16}{'precision':>10}{'recall':>9}{'F1':>9}"
        for label, suffix in _RULES.items():
            precision, recall, f1 = (summary[score + suffix] for score in ("precision", "recall", "f1"))
            yield f"{label:16}{precision:10.3f}{recall:9.3f}{f1:9.3f}"
    if "view_mae" in summary:
        yield f"MAE of single views: {summary['view_mae']:.2f}"
    if summary.get("homography_error_px") is not None:
        yield f"Mean error of the homographies: {summary['homography_error_px']:.1f} px"
    for key, sentence in LISTS.items():
        if summary.get(key):
            yield f"{sentence.format(len(summary[key]))}: {some_of(summary[key], 20)}"


@click.command()
@click.argument("runs", nargs=-1, required=True, type=RUN, metavar="RUN|FILE.csv...")
@_scoring_options
@click.option("--name", "names", multiple=True, help="A row's name. Give it once for each row.")
@click.option(
    "--format",
    "table_format",
    type=click.Choice(["terminal", "markdown", "latex", "csv"], case_sensitive=False),
    default="terminal",
    show_default=True,
    help="Of the printed table.",
)
@click.option("--out", type=PATH, help="A folder for the table in all formats, and a figure as PNG and PDF.")
@click.option(
    "--photo",
    "photos",
    multiple=True,
    metavar="NAME",
    help="A photo or frame for the figure. Repeat it for more. [default: small to large crowds]",
)
def compare(
    runs: tuple[Path, ...],
    data: Path | None,
    views: int | None,
    names: tuple[str, ...],
    table_format: str,
    out: Path | None,
    photos: tuple[str, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Score runs and files of predictions on the same photos, and print one table.

    Runs that differ only in their seed share a row. Each row is held against the first.
    """
    if photos and not out:
        raise click.UsageError("--photo chooses the figure's photos, so it needs --out.")
    request = _request(runs, options)
    from gtbuild.files import OutputFolder
    from gtbuild_models.scoring import figure, tables
    from gtbuild_models.scoring.compare import compare as compare_entries
    from gtbuild_models.scoring.compare import group_by_seed

    shards = open_data(data, views)
    entries = group_by_seed(runs, names)
    table_files = {f"table.{suffix}": write for write, suffix in tables.FORMATS.values()}
    folder = OutputFolder(out, [run for run in runs if run.is_file()]) if out else None
    if folder:  # Before the work, so that none is wasted.
        folder.check([*table_files, *(f"figure.{suffix}" for suffix in figure.SUFFIXES)])
        figure.check_names(shards, photos)
    comparison = compare_entries(entries, shards, request)
    summary = comparison.summary
    write_table, _ = tables.FORMATS[table_format]
    click.echo(f"{json.dumps(summary)}\n" if as_json else write_table(summary), nl=False)
    if folder:
        written = [folder.write(name, write(summary).encode()) for name, write in table_files.items()]
        figures = figure.draw_figure(comparison, shards, photos, request)
        written += [folder.write(f"figure.{suffix}", content) for suffix, content in figures.items()]
        REPORTER.say(f"Wrote {some_of(written, len(written))}")
