"""What `cli train`, `evaluate` and `predict` share."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gtbuild.errors import GtbuildError, some_of
from gtbuild_cli.console import progress
from gtbuild_models.engine.reporting import Reporter

if TYPE_CHECKING:
    from gtbuild.shards.reader import Shards

TRAIN_EXTRA = ("torch", "timm", "filelock", "huggingface_hub", "matplotlib", "safetensors", "tensorboard")
REPORTER = Reporter(lambda message: click.echo(message, err=True), progress)

PATH = click.Path(path_type=Path)
EXISTING = click.Path(exists=True, path_type=Path)


class RunPath(click.Path):
    """A run's folder, a model file, or the word `pretrained`."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return Path(value) if value == "pretrained" else super().convert(value, param, ctx)


RUN = RunPath(exists=True, path_type=Path)
data_option = click.option(
    "--data", type=PATH, help="A folder of shards. [default: the only one in ./shards]"
)
device_option = click.option(
    "--device", default="auto", help="cpu, cuda or cuda:N. [default: CUDA if present]"
)


def require_train_extra() -> None:
    require_extra("train", TRAIN_EXTRA)


def require_extra(extra: str, modules: Sequence[str]) -> None:
    missing = [name for name in modules if not find_spec(name)]
    if missing:
        raise GtbuildError(
            f"This needs the `{extra}` extra (missing: {', '.join(missing)}). "
            f"In gtbuild's source folder, run: pip install '.[{extra}]'"
        )


def refuse_options(what: str, given: Mapping[str, object]) -> None:
    """Refuse the first option that has a value, since it does not apply to `what`."""
    for option, value in given.items():
        if value:
            raise GtbuildError(f"{option} does not apply to {what}. Leave it out.")


def open_data(data: Path | None, views: int | None = None) -> Shards:
    """The shards in `data`, or else the only ones in ./shards."""
    from gtbuild.shards.reader import find_shard_folders, open_shards

    found = [data] if data else find_shard_folders(Path("shards"))
    if not found:
        raise GtbuildError(
            "There are no shards in ./shards. Give --data, or build some: gtbuild scale-maps --help"
        )
    if len(found) > 1:
        raise GtbuildError(
            f"There are several sets of shards. Give one as --data: {some_of(found, len(found))}"
        )
    shards = open_shards(found[0], views=views)
    shards.require_pictures()
    if views and shards and all(len(frame.scene.cameras) < views for frame in shards):
        most = max(len(frame.scene.cameras) for frame in shards)
        raise GtbuildError(f"{found[0]}: no scene has over {most} cameras. Give --views {most} or less.")
    return shards
