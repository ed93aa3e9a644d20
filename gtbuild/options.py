"""What a user asks of a ground-truth command. Shards keep it, so `verify` can plan the same job again."""

import os
import shlex
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from gtbuild.errors import GtbuildError
from gtbuild.manifest import Manifest, find_manifest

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

    def command_line(self, out: Path) -> str:
        words = ["gtbuild", self.command]
        for option in fields(self)[1:]:
            flag, value = "--" + option.name.replace("_", "-"), getattr(self, option.name)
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
    pairs = [pair.partition("=") for pair in options.columns.split(",")] if options.columns else []
    if not all(role.strip() and column.strip() for role, _, column in pairs):
        raise GtbuildError(f"--columns takes pairs such as image=file,x=2,y=3, not {options.columns!r}")
    if options.photo_size and (len(options.photo_size) != 2 or min(options.photo_size) < 1):
        raise GtbuildError("--photo-size takes WIDTH,HEIGHT in pixels")
    shares = {
        split: share
        for split, share in (("val", options.val_share), ("test", options.test_share))
        if share is not None
    }
    given: dict[str, Any] = {
        "format": options.format,
        "columns": {role.strip().lower(): column.strip() for role, _, column in pairs} or None,
        "classes": list(options.classes) or None,
        "split_shares": manifest.split_shares | shares if shares else None,
        "seed": options.seed,
        "photo_size": list(options.photo_size) if options.photo_size else None,
    }
    given = {key: value for key, value in given.items() if value is not None}
    if given and not manifest.is_own:
        raise GtbuildError(
            f"{manifest.name} has its own format and splits; that option is for --dataset custom"
        )
    return replace(manifest, **given)


def with_root(options: Options, manifest: Manifest) -> Options:
    """Fill in the data set's usual folder. The demo has none, since it is drawn into the output."""
    if options.root or manifest.name == "demo":
        return options
    if manifest.is_own and not manifest.folder:
        raise GtbuildError(f"--dataset {options.dataset} needs --root, the folder with the photos")
    home = Path(os.environ.get("GTBUILD_DATA") or "data")
    names = (manifest.folder.lower(), manifest.name.lower())
    present = [path for name in names for path in sorted(home.glob("*")) if path.name.lower() == name]
    return replace(
        options, root=os.path.abspath(present[0] if present else home / (manifest.folder or manifest.name))
    )


def set_name(options: Options, manifest: Manifest) -> str:
    """For file names. Own data goes by its folder, so that two sets do not meet in one default place."""
    return Path(options.root if manifest.name == "custom" and options.root else manifest.name).name


def default_out(options: Options) -> Path:
    name = set_name(options, find_manifest(options.dataset, options.command))
    return Path("shards") / f"{name}-{options.command}"
