"""`cli predict`. Heavy imports wait inside the command, so --help is quick."""

from pathlib import Path
from typing import Any

import click

from gtbuild.errors import GtbuildError
from gtbuild_cli.trainer_options import (
    EXISTING,
    PATH,
    REPORTER,
    RUN,
    device_option,
    refuse_options,
    require_train_extra,
)


@click.command()
@click.argument("run", type=RUN)
@click.argument("images", nargs=-1, required=True, type=PATH)
@click.option("--out", type=PATH, help="Also write the counts and a heat map of each photo here.")
@click.option(
    "--roi",
    type=EXISTING,
    metavar="MASK",
    multiple=True,
    help="Count only where this picture is white. Multi-view: one per photo, or one for unknown cameras.",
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
def predict(run: Path, images: tuple[Path, ...], **options: Any) -> None:
    """Print a name and a count for each photo in IMAGES, which are files or folders.

    A multi-view run takes one photo for each camera, and prints the scene's count.
    """
    if not options["out"] and (options["density"] or options["table"] == "nwpu"):
        raise click.UsageError("--density and --format nwpu write files, so they need --out.")
    require_train_extra()
    from gtbuild.manifest import SCALE_MAPS
    from gtbuild_models.engine.run_folder import open_model
    from gtbuild_models.single_view.predict import find_photos, read_mask

    photos = find_photos(images)
    masks = [read_mask(path) for path in options["roi"]]
    with open_model(run, header_only=True) as model:
        count = _count_photos if model.header["settings"]["kind"] == SCALE_MAPS else _count_scene
    count(run, photos, masks, options)


def _count_photos(run: Path, photos: dict[str, Path], masks: list[Any], options: dict[str, Any]) -> None:
    from gtbuild_models.counter import Counter
    from gtbuild_models.single_view import predict as predictions

    refuse_options("a single-view run", {"--camera": options["camera"], "A second --roi": masks[1:]})
    if options["table"] == "nwpu":
        predictions.check_nwpu_names(list(photos))
    table = predictions.TABLES[options["table"]]
    suffixes = predictions.map_suffixes(options["density"])
    out = _open_output([table, *(name + suffix for name in photos for suffix in suffixes)], photos, options)
    counter = Counter.load(run, options["device"])
    counts = {}
    failures = []
    for name, path in photos.items():
        try:
            crowd = predictions.count_photo(counter, path, masks[0] if masks else None)
        except GtbuildError as error:
            failures.append(str(error))
            continue
        counts[name] = crowd.count
        click.echo(f"{click.format_filename(name)}\t{crowd.count:.2f}")
        if out:
            for suffix in suffixes:
                out.write(name + suffix, predictions.map_file(path, crowd, suffix))
    if out and counts:
        out.write(table, predictions.counts_file(counts, options["table"]))
    if failures:
        raise GtbuildError(
            "\n".join([f"{len(failures)} of {len(photos)} photos were not counted:", *failures])
        )


def _count_scene(run: Path, photos: dict[str, Path], masks: list[Any], options: dict[str, Any]) -> None:
    from gtbuild_models.multiview.predict import SCENE, scene_files
    from gtbuild_models.multiview.scene_counter import SceneCounter

    refuse_options("a multi-view run", {"--format nwpu": options["table"] == "nwpu"})
    counter = SceneCounter.load(run, options["device"])
    views = counter.open_views(list(photos.values()), options["camera"], masks)
    scene = counter.count(views)
    files = scene_files(list(photos), views, scene, options["density"]) if options["out"] else {}
    out = _open_output(list(files), photos, options)
    for name, view, count in zip(photos, views, scene.view_counts, strict=True):
        REPORTER.say(f"{click.format_filename(name)}: camera {view.name}, {count:.1f} people in view")
    click.echo(f"{SCENE}\t{scene.count:.2f}")
    for name, content in files.items():
        out.write(name, content)


def _open_output(names: list[str], photos: dict[str, Path], options: dict[str, Any]) -> Any:
    """The `OutputFolder` of --out, if that was given and may take these files."""
    from gtbuild_models.single_view.predict import open_output

    if not options["out"]:
        return None
    out = open_output(options["out"], [*photos.values(), *options["roi"]], names)
    if any((out.folder / name).exists() for name in names):
        REPORTER.say(f"Replacing the earlier predictions in {out.folder}")
    return out
