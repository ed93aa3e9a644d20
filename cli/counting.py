"""`cli evaluate`. Heavy imports wait inside the command, so --help is quick."""

import errno
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from gtbuild.errors import some_of
from gtbuild_cli.trainer_options import (
    PATH,
    REPORTER,
    RUN,
    data_option,
    device_option,
    open_data,
    require_train_extra,
)


@click.command()
@click.argument("run", type=RUN)
@data_option
@click.option("--split", type=click.Choice(["train", "val", "test"]), default="test", show_default=True)
@click.option("--views", type=click.IntRange(1), help="Multi-view: score groups of this many cameras.")
@click.option("--out", type=PATH, help="Where the CSV file and the plot go. [default: RUN/evaluation]")
@click.option("--allow-seen", is_flag=True, help="Score photos that the run learned from, and name them.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@device_option
def evaluate(
    run: Path,
    data: Path | None,
    split: str,
    views: int | None,
    out: Path | None,
    allow_seen: bool,
    as_json: bool,
    device: str,
) -> None:
    """Score RUN, a run's folder or a model file, against labelled counts."""
    require_train_extra()
    from gtbuild.manifest import SCALE_MAPS

    shards = open_data(data, views)
    if shards.kind == SCALE_MAPS:
        from gtbuild_models.single_view.evaluate import evaluate as evaluate_run
    else:
        from gtbuild_models.multiview.evaluate import evaluate as evaluate_run
    result = evaluate_run(run, shards, split, device, allow_seen, REPORTER)
    click.echo(json.dumps(result.summary) if as_json else "\n".join(_score_lines(result.summary)))
    out = out or (run / "evaluation" if run.is_dir() else run.with_suffix(".evaluation"))
    name = f"{shards.folder.name}-{split}" + (f"-{views}-views" if views else "")
    try:
        REPORTER.say(f"Wrote {some_of(result.write(out, name))}")
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EROFS):
            raise
        REPORTER.say(f"{out} is read-only. Give --out for the table of photos and the plot.")


def _score_lines(summary: dict[str, Any]) -> Iterator[str]:
    unit = "frames" if "baselines" in summary else "images"
    yield f"{'':16}{unit:>7}{'MAE':>9}{'RMSE':>9}{'NAE':>8}{'bias':>9}"
    groups = [(summary["split"], summary)]
    groups += [(f"fold {row['fold']}", row) for row in summary.get("folds", [])]
    groups += [(f"{row['heads']} heads", row) for row in summary["by_crowd_size"]]
    groups += [(f"by {name}".replace("_", " "), row) for name, row in summary.get("baselines", {}).items()]
    for label, row in groups:
        nae = "-" if row["nae"] is None else f"{row['nae']:.3f}"
        size = row.get("images", summary[unit])
        yield f"{label:16}{size:7}{row['mae']:9.2f}{row['rmse']:9.2f}{nae:>8}{row['bias']:+9.2f}"
    if unit == "images":
        yield "GAME(1-3): " + ", ".join(f"{summary[f'game{level}']:.2f}" for level in (1, 2, 3))
    else:
        yield f"MAE of single views: {summary['view_mae']:.2f}"
    if summary.get("homography_error_px") is not None:
        yield f"Mean error of the homographies: {summary['homography_error_px']:.1f} px"
    seen = summary["seen_in_training"]
    if seen:
        yield f"{len(seen)} of these were seen in training: {some_of(seen, 20)}"
