"""`cli predict`. Heavy imports wait inside the command, so --help is quick."""

import gc
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gtbuild.errors import GtbuildError, some_of
from gtbuild_cli.trainer_options import (
    EXISTING,
    PATH,
    REPORTER,
    RUN,
    device_option,
    refuse_options,
    require_train_extra,
)

if TYPE_CHECKING:
    from gtbuild_models.single_view.predict import Inputs, Request

_OWN_COLUMNS = ("name", "count", "frame", "time_s")
_LEAST_EVERY_S = 0.001


def _parse_zones(ctx: click.Context, param: click.Parameter, values: Sequence[str]) -> dict[str, Path]:
    zones: dict[str, Path] = {}
    for value in values:
        name, _, mask = value.partition("=")
        if not (name.strip() and name.isprintable() and mask):
            raise click.BadParameter(f"{value!r} is not a name and a picture, such as gate=gate.png.")
        if name in zones or name.lower() in _OWN_COLUMNS:
            raise click.BadParameter(f"the counts already have a column {name!r}. Choose another name.")
        # Not every shell expands a ~ after the =.
        zones[name] = EXISTING.convert(Path(mask).expanduser(), param, ctx)
    return zones


def _check_every(ctx: click.Context, param: click.Parameter, seconds: float | None) -> float | None:
    if seconds is not None and not _LEAST_EVERY_S <= seconds < math.inf:
        raise click.BadParameter(f"give {_LEAST_EVERY_S} seconds or more. Leave it out to count all frames.")
    return seconds


@click.command()
@click.argument("run", type=RUN)
@click.argument("inputs", nargs=-1, required=True, type=PATH, metavar="PHOTOS|VIDEOS...")
@click.option("--out", type=PATH, help="Also write the counts, and heat maps or a plot, to this folder.")
@click.option("--points", is_flag=True, help="Also draw each head, and write it to label files.")
@click.option(
    "--every",
    type=float,
    metavar="SECONDS",
    callback=_check_every,
    help="Count one frame of a video in each such span of time. [default: all frames]",
)
@click.option("--overlay", is_flag=True, help="Also write a video with the heat map, or the heads, drawn in.")
@click.option(
    "--roi",
    type=EXISTING,
    metavar="MASK",
    multiple=True,
    help="Count only where this picture is white. Multi-view: one per photo, or one for unknown cameras.",
)
@click.option(
    "--zone",
    "zones",
    metavar="NAME=MASK",
    multiple=True,
    callback=_parse_zones,
    help="Also count where this picture is white, in a column of this name. May be repeated.",
)
@click.option(
    "--camera",
    metavar="NAME|unknown",
    multiple=True,
    help="Multi-view: each photo's camera, in order. [default: known by its background]",
)
@click.option(
    "--format", "table", type=click.Choice(["csv", "nwpu"]), default="csv", help="Of the counts' file."
)
@click.option(
    "--density",
    is_flag=True,
    help="Also write each density map as .npy: at the photo's size, or for a scene in cells of 4 px.",
)
@device_option
def predict(run: Path, inputs: tuple[Path, ...], **options: Any) -> None:
    """Print a name and a count for each photo, and for each frame of a video. Give files or folders.

    RUN is a run's folder, a model file, or `pretrained` for the model that comes with gtbuild.
    A multi-view run takes one photo for each camera, and prints the scene's count.
    """
    writers = _given(options, "--density", "--format nwpu", "--points", "--overlay")
    for option, is_given in writers.items():
        if is_given and not options["out"]:
            raise click.UsageError(f"{option} writes files, so it needs --out DIR.")
    require_train_extra()
    with _without_garbage_collection():
        from gtbuild.manifest import SCALE_MAPS
        from gtbuild_models.engine.device import keep_freed_memory
        from gtbuild_models.engine.run_folder import open_model
        from gtbuild_models.single_view.predict import find_inputs

    keep_freed_memory()
    wants_videos = bool(options["every"] or options["overlay"])
    found = find_inputs(inputs, wants_videos, _mask_paths(options))
    if found.left_out_videos:
        REPORTER.say(
            f"Videos among photos are left out: {some_of(found.left_out_videos)}. "
            "To count them, name them, or give --every SECONDS."
        )
    with open_model(run, header_only=True) as model:
        count = _count_single_views if model.header["settings"]["kind"] == SCALE_MAPS else _count_scene
    count(run, found, options)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Importing torch makes a great many objects that stay. Searching them for garbage wastes time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _given(options: dict[str, Any], *names: str) -> dict[str, object]:
    """The values of some options, by the names under which users know them."""
    values = options | {"format nwpu": options["table"] == "nwpu", "zone": options["zones"]}
    return {name: values[name.removeprefix("--")] for name in names}


def _mask_paths(options: dict[str, Any]) -> list[Path]:
    return [*options["roi"], *options["zones"].values()]


def _count_single_views(run: Path, inputs: Inputs, options: dict[str, Any]) -> None:
    from gtbuild_models.single_view.predict_photos import check_photo_names, count_photos, photo_outputs
    from gtbuild_models.single_view.predict_video import count_video, video_outputs

    refuse_options("a single-view run", {"--camera": options["camera"], "A second --roi": options["roi"][1:]})
    if inputs.videos:
        refuse_options("videos", _given(options, "--density", "--format nwpu"))
    else:
        refuse_options("photos", _given(options, "--every", "--overlay"))
    if options["table"] == "nwpu":
        refuse_options("--format nwpu", _given(options, "--zone"))
    request = _single_view_request(run, options)
    check_photo_names(list(inputs.photos), request)
    names = photo_outputs(list(inputs.photos), request)
    names += [name for video in inputs.videos for name in video_outputs(video, request)]
    out = _open_output(names, inputs, options)
    if options["zones"]:
        REPORTER.say("\t".join(["name", "count", *options["zones"]]))
    failures = count_photos(inputs.photos, request, out)
    if failures:
        failures.insert(0, f"{len(failures)} of {len(inputs.photos)} photos were not counted:")
    for name, path in inputs.videos.items():
        try:
            count_video(name, path, request, out)
        except GtbuildError as error:
            failures.append(str(error))
    if failures:
        raise GtbuildError("\n".join(failures))


def _single_view_request(run: Path, options: dict[str, Any]) -> Request:
    from gtbuild_models.counter import NO_HEADS, Counter
    from gtbuild_models.single_view.predict import Request
    from gtbuild_models.single_view.regions import Regions, read_mask

    roi = read_mask(options["roi"][0]) if options["roi"] else None
    regions = Regions(roi, {name: read_mask(path) for name, path in options["zones"].items()})
    counter = Counter.load(run, options["device"])
    if options["points"] and not counter.finds_heads:
        raise GtbuildError(f"{run}: cannot give --points, for {NO_HEADS}")
    return Request(
        counter,
        click.format_filename(run),
        regions,
        _print_counts,
        table_format=options["table"],
        with_density=options["density"],
        with_points=options["points"],
        with_overlay=options["overlay"],
        every_s=options["every"],
    )


def _print_counts(name: str, counts: Sequence[float]) -> None:
    click.echo("\t".join([click.format_filename(name), *(f"{count:.2f}" for count in counts)]))


def _count_scene(run: Path, inputs: Inputs, options: dict[str, Any]) -> None:
    from gtbuild_models.multiview.predict import SCENE, scene_files
    from gtbuild_models.multiview.scene_counter import SceneCounter
    from gtbuild_models.single_view.regions import read_mask

    single_view_options = _given(options, "--format nwpu", "--points", "--zone", "--every", "--overlay")
    refuse_options("a multi-view run", single_view_options)
    if inputs.videos:
        raise GtbuildError(
            f"{some_of(list(inputs.videos))}: a multi-view run counts no videos. Give a photo of each camera."
        )
    photos = inputs.photos
    masks = [read_mask(path) for path in options["roi"]]
    counter = SceneCounter.load(run, options["device"])
    views = counter.open_views(list(photos.values()), options["camera"], masks)
    scene = counter.count(views)
    files = scene_files(list(photos), views, scene, options["density"]) if options["out"] else {}
    out = _open_output(list(files), inputs, options)
    for name, view, count in zip(photos, views, scene.view_counts, strict=True):
        REPORTER.say(f"{click.format_filename(name)}: camera {view.name}, {count:.1f} people in view")
    _print_counts(SCENE, [scene.count])
    for name, content in files.items():
        out.write(name, content)


def _open_output(names: list[str], inputs: Inputs, options: dict[str, Any]) -> Any:
    """The `OutputFolder` of --out, if that was given and may take these files."""
    from gtbuild_models.single_view.predict import open_output

    if not options["out"]:
        return None
    paths = [*inputs.photos.values(), *inputs.videos.values(), *_mask_paths(options)]
    out = open_output(options["out"], paths, names)
    if any((out.folder / name).exists() for name in names):
        REPORTER.say(f"Replacing the earlier predictions in {out.folder}")
    return out
