"""What a user asks of a ground-truth command. Shards keep it, so `verify` can plan the same job again."""

import os
import shlex
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from gtbuild.errors import GtbuildError
from gtbuild.manifest import Manifest, check_manifest, find_manifest

_REPEATED = {"exclude": "--exclude", "classes": "--class"}


@dataclass(frozen=True)
class Options:
    """Each field is the command-line option of the same name; None leaves the choice to the manifest."""

    command: str
    dataset: str
    root: str | None = None
    labels: str | None = None
    exclude: tuple[str, ...] = ()
    unlabelled: str | None = None
    stride: int = 4
    sigma: float | None = None

    format: str | None = None
    columns: str | None = None
    classes: tuple[str, ...] = ()
    boxes: str | None = None
    encoding: str | None = None
    test_share: float | None = None
    val_share: float | None = None
    seed: int | None = None
    photo_size: tuple[int, ...] | None = None

    scale: str = "mrf"
    sigma_ratio: float | None = None
    bands: str = "global"
    band_edges: tuple[float, ...] | None = None
    max_long_side: int | None = None
    short_side: tuple[int, ...] | None = None

    fit: str = "rig"
    labels_only: bool = False
    head_size: float | None = None
    roi: str | None = None
    match_ids: bool = False

    def command_line(self, out: Path) -> str:
        """The shell command that gives these options."""
        words = ["gtbuild", self.command]
        for option in fields(self)[1:]:
            flag = "--" + option.name.replace("_", "-")
            value = getattr(self, option.name)
            if value == option.default or value == []:
                continue
            if value is True:
                words.append(flag)
            elif option.name in _REPEATED:
                words += [word for name in value for word in (_REPEATED[option.name], name)]
            elif isinstance(value, tuple | list):
                words += [flag, ",".join(map(str, value))]
            else:
                words += [flag, str(value)]
        return shlex.join([*words, "--out", str(out)])


def manifest_for(options: Options) -> Manifest:
    """The data set's manifest, with the options that describe own data put in."""
    manifest = find_manifest(options.dataset, options.command)
    if options.photo_size and (len(options.photo_size) != 2 or min(options.photo_size) < 1):
        raise GtbuildError("--photo-size takes WIDTH,HEIGHT in pixels")
    shares = _without_none({"val": options.val_share, "test": options.test_share})
    choices = _without_none(
        {
            "format": options.format,
            "columns": _parse_columns(options.columns) if options.columns else None,
            "classes": list(options.classes) or None,
            "boxes": options.boxes,
            "encoding": options.encoding,
            "split_shares": manifest.split_shares | shares if shares else None,
            "seed": options.seed,
            "photo_size": list(options.photo_size) if options.photo_size else None,
        }
    )
    if choices and not manifest.is_own:
        raise GtbuildError(
            f"{manifest.name} has its own format and splits; that option is for --dataset custom"
        )
    manifest = replace(manifest, **choices)
    check_manifest(manifest)
    return manifest


def _without_none(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _parse_columns(text: str) -> dict[str, str]:
    columns = {}
    for pair in text.split(","):
        role, _, column = pair.partition("=")
        if not role.strip() or not column.strip():
            raise GtbuildError(f"--columns takes pairs such as image=file,x=2,y=3, not {text!r}")
        columns[role.strip().lower()] = column.strip()
    return columns


def with_root(options: Options, manifest: Manifest) -> Options:
    """Fill in the data set's usual folder. The demo has none, since it is drawn into the output."""
    if options.root or manifest.name == "demo":
        return options
    if manifest.is_own and not manifest.folder:
        raise GtbuildError(f"--dataset {options.dataset} needs --root, the folder with the photos")
    home = Path(os.environ.get("GTBUILD_DATA") or "data")
    names = (manifest.folder.lower(), manifest.name.lower())
    present = [path for name in names for path in sorted(home.glob("*")) if path.name.lower() == name]
    root = present[0] if present else home / (manifest.folder or manifest.name)
    return replace(options, root=os.path.abspath(root))


def set_name(options: Options, manifest: Manifest) -> str:
    """For file names. Own data goes by its folder, so that two sets do not meet in one default place."""
    if manifest.name == "custom" and options.root:
        return Path(options.root).name
    return Path(manifest.name).name


def default_out(options: Options) -> Path:
    """The folder for the shards when `--out` is not given."""
    name = set_name(options, find_manifest(options.dataset, options.command))
    return Path("shards") / f"{name}-{options.command}"
