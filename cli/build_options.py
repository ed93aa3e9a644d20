"""The options of the ground-truth commands."""

import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Any], Any]


class Numbers(click.ParamType):
    name = "numbers"

    def __init__(self, kind: type) -> None:
        self.kind = kind

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[Any, ...]:
        try:
            return tuple(self.kind(part) for part in value.split(","))
        except ValueError:
            self.fail(f"{value!r} is not a list of numbers with commas between them", param, ctx)


class Positive(click.ParamType):
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = click.FLOAT.convert(value, param, ctx)
        if not 0 < number < math.inf:
            self.fail(f"{value} is not a positive number", param, ctx)
        return number


def _task(ctx: click.Context, param: click.Parameter, value: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", value)
    if not match or int(match[1]) >= int(match[2]):
        raise click.BadParameter(f"{value!r} is not I/N with I from 0 to N - 1")
    return int(match[1]), int(match[2])


def _absolute(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    """Shards record their command, which must work from any folder."""
    if not value or (param.name == "dataset" and not os.path.isfile(value)):
        return value
    return os.path.abspath(value)


def stacked(*decorators: Decorator) -> Decorator:
    """One decorator that applies several, so that commands can share a group of options."""

    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


source_options = stacked(
    click.option(
        "--dataset",
        required=True,
        metavar="NAME",
        callback=_absolute,
        help="A name from `gtbuild datasets`, or the path of a manifest.",
    ),
    click.option(
        "--root",
        metavar="DIR",
        callback=_absolute,
        help="The data set's folder.  [default: its usual name under $GTBUILD_DATA or ./data]",
    ),
    click.option(
        "--labels", metavar="PATH", callback=_absolute, help="Where the labels are, if not in --root."
    ),
    click.option("--exclude", metavar="NAME", multiple=True, help="Leave this sample out; may be repeated."),
    click.option(
        "--unlabelled",
        type=click.Choice(["skip", "empty"]),
        help="Whether photos without labels are left out, or show nobody.  [default: left out and reported]",
    ),
)

own_data_options = stacked(
    click.option(
        "--format", metavar="NAME", help="Own data: read only label files of this format, such as coco."
    ),
    click.option("--columns", metavar="ROLE=COLUMN,...", help="Own data: such as image=file,x=2,y=3."),
    click.option(
        "--class", "classes", metavar="NAME", multiple=True, help="Own data: a class that is a head."
    ),
    click.option(
        "--boxes",
        type=click.Choice(["people", "heads"]),
        help="Own data: whether the boxes hold whole people or heads.",
    ),
    click.option(
        "--encoding", metavar="NAME", help="Own data: of the label files, such as gbk.  [default: utf-8]"
    ),
    click.option("--test-share", type=float, help="Own data without splits: how much tests.  [default: 0.2]"),
    click.option(
        "--val-share", type=float, help="Own data without splits: how much validates.  [default: 0]"
    ),
    click.option("--seed", type=int, help="Own data without splits: for the draw.  [default: 0]"),
)

workers_option = click.option(
    "--workers", type=click.IntRange(1), help="Processes.  [default: the cores this one may use]"
)

run_options = stacked(
    click.option(
        "--out",
        type=click.Path(file_okay=False, path_type=Path),
        help="The folder for the shards.  [default: ./shards/NAME-COMMAND]",
    ),
    click.option(
        "--stride", type=click.IntRange(1, 64), default=4, show_default=True, help="Pixels per map cell."
    ),
    workers_option,
    click.option(
        "--task", default="0/1", metavar="I/N", callback=_task, help="Build share I of N, counted from 0."
    ),
    click.option(
        "--save-manifest",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Write how the data was understood to this new file, for use as --dataset.",
    ),
    click.option("--overwrite", is_flag=True, help="Build everything again, replacing the shards in --out."),
)

scale_options = stacked(
    click.option(
        "--scale",
        type=click.Choice(["mrf", "mrf-plain", "knn", "fixed", "boxes"]),
        default="mrf",
        show_default=True,
        help="How head sizes are found.",
    ),
    click.option("--sigma-ratio", type=Positive(), metavar="R", help="Sigma over head size.  [default: 0.3]"),
    click.option(
        "--sigma", type=Positive(), metavar="PX", help="One sigma for all heads, instead of a ratio."
    ),
    click.option(
        "--bands",
        type=click.Choice(["global", "per-image"]),
        default="global",
        show_default=True,
        help="Split heads at fixed sizes, or into each photo's own quarters.",
    ),
    click.option(
        "--band-edges",
        type=Numbers(float),
        metavar="A,B,C",
        help="The head sizes, in pixels, between the bands.  [default: the manifest's]",
    ),
    click.option(
        "--max-long-side",
        type=click.IntRange(0),
        metavar="PX",
        help="Shrink larger photos to this; 0 never does.  [default: the manifest's]",
    ),
    click.option(
        "--short-side",
        type=Numbers(int),
        metavar="MIN,MAX",
        help="Keep the short side in this range instead; DM-Count uses 512,2048.",
    ),
)

labels_only_options = stacked(
    click.option(
        "--photo-size", type=Numbers(int), metavar="W,H", help="Own data without photos: their size."
    ),
    click.option("--labels-only", is_flag=True, help="Need and store no photos."),
)

view_options = stacked(
    click.option(
        "--fit",
        type=click.Choice(["rig", "frame"]),
        default="rig",
        show_default=True,
        help="One robust fit per pair of fixed cameras, or the paper's least squares in each frame.",
    ),
    labels_only_options,
    click.option(
        "--roi",
        metavar="DIR",
        callback=_absolute,
        help="Own data: a folder with a mask for each camera, white where people count.",
    ),
    click.option(
        "--match-ids", is_flag=True, help="Find who is who across cameras that number people separately."
    ),
    click.option(
        "--head-size",
        type=Positive(),
        metavar="PX",
        help="The width of a matching mark, at the working size.  [default: the manifest's]",
    ),
    click.option(
        "--sigma", type=Positive(), metavar="PX", help="Of the density maps.  [default: 0.3 x the head size]"
    ),
)
