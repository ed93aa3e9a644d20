"""What a data set's manifest may say, and finding one by name or path."""

import json
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, get_args, get_origin

from gtbuild.errors import GtbuildError, blaming

SCALE_MAPS = "scale-maps"
HOMOGRAPHIES = "homographies"
SPLITS = ("train", "val", "test")
BOX_KINDS = ("people", "heads")
# The keys that options set for own data. Shards record them, and a change needs --overwrite.
OWN_DATA_CHOICES = ("format", "columns", "classes", "boxes", "encoding", "split_shares", "seed", "photo_size")


@dataclass(frozen=True)
class Manifest:
    """Paths are templates that may sit below any wrapping folders; `readers/layout.py` has their rules."""

    name: str
    format: str
    command: str = SCALE_MAPS
    title: str = ""
    folder: str = ""  # The release's usual folder name.
    source: str = ""  # Where to get it.
    credit: str = ""
    terms: str = ""
    tested_on: str = ""
    release_samples: int = 0  # How many labelled photos or frames a complete copy has.

    images: list[str] = field(default_factory=list)  # None at all means a user's own folder of photos.
    labels: list[str] = field(default_factory=list)  # Earlier templates win.
    ignore_folders: list[str] = field(default_factory=list)
    label_frame: str = "upright"  # Or "stored": labels were made without applying the EXIF orientation.
    stray_points: bool = False  # Known to have points far outside, which then prove no mix-up.

    split_lists: list[str] = field(default_factory=list)  # Files whose lines start with an id.
    split_of: dict[str, str] = field(default_factory=dict)  # Folder or sequence name to split.
    unlabelled_splits: list[str] = field(default_factory=list)
    folds: int = 0

    columns: dict[str, str] = field(default_factory=dict)  # Role to a table column's name or number.
    classes: list[str] = field(default_factory=list)
    boxes: str = ""  # What the boxes hold: "people" or "heads". Needed where they look like whole people.
    encoding: str = ""  # Of label files that are not in UTF-8.
    # For own data in which nothing names the splits.
    split_shares: dict[str, float] = field(default_factory=lambda: {"test": 0.2})
    seed: int = 0

    max_long_side: int = 0
    band_edges: list[float] = field(default_factory=lambda: [8.0, 16.0, 32.0])

    photo_size: list[int] = field(default_factory=list)  # Width and height, in which labels are given.
    working_size: list[int] = field(default_factory=list)
    head_size_px: float = 10.0  # At the working size.
    cameras: list[str] = field(default_factory=list)  # As photo folders name them, in view order.
    masks: list[str] = field(default_factory=list)
    depth_maps: list[str] = field(default_factory=list)
    calibrations: list[str] = field(default_factory=list)
    calibration_names: list[str] = field(default_factory=list)  # As calibration files name the cameras.
    scene_counts: list[str] = field(default_factory=list)
    parked_corner_px: float = 0.0  # Unseen people are put within this distance of the top-left corner.
    first_test_frame: int = 0
    never_empty: bool = False
    cautions: dict[str, str] = field(default_factory=dict)  # Printed when that sequence is built.
    views_per_sample: int = 0  # Draw groups of this many cameras, instead of using all.
    draws_per_frame: dict[str, int] = field(default_factory=dict)

    @property
    def is_own(self) -> bool:
        """A folder of photos in no fixed layout."""
        return not self.images

    def to_toml(self) -> str:
        """The keys that differ from their defaults."""
        defaults = Manifest(name="", format="")
        lines = []
        for key in fields(self):
            value = getattr(self, key.name)
            if value == getattr(defaults, key.name):
                continue
            if isinstance(value, dict):
                lines += [f"{key.name}.{_toml(inner)} = {_toml(item)}\n" for inner, item in value.items()]
            else:
                lines.append(f"{key.name} = {_toml(value)}\n")
        return "".join(lines)


def _toml(value: object) -> str:
    """JSON's strings, numbers and lists are valid TOML."""
    return json.dumps(value, ensure_ascii=False)


@cache
def shipped_manifests() -> tuple[Manifest, ...]:
    """The manifests in `data_manifests/`, in the order of their file names."""
    folder = resources.files("gtbuild_data_manifests")
    paths = sorted(str(path) for path in folder.iterdir() if path.name.endswith(".toml"))
    return tuple(read_manifest(Path(path)) for path in paths)


def find_manifest(dataset: str, command: str | None = None) -> Manifest:
    """Look a data set up by name, in any letter case, or by the path of its manifest."""
    shipped = shipped_manifests()
    found = [manifest for manifest in shipped if manifest.name.lower() == dataset.lower()]
    if not found and Path(dataset).is_file():
        found = [read_manifest(Path(dataset))]
    if not found:
        names = ", ".join(dict.fromkeys(m.name for m in shipped if command in (None, m.command)))
        raise GtbuildError(f"{dataset!r} is neither a manifest file nor one of: {names}")
    fitting = [manifest for manifest in found if command in (None, manifest.command)]
    if not fitting:
        raise GtbuildError(
            f"{dataset} is a data set for `gtbuild {found[0].command}`, not `gtbuild {command}`"
        )
    return max(fitting, key=lambda manifest: manifest.command == SCALE_MAPS)


def read_manifest(path: Path) -> Manifest:
    """Read a TOML file. Unknown keys, and values of the wrong type, are refused."""
    with blaming(path, "a TOML manifest"):
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        types = {key.name: key.type for key in fields(Manifest)}
        for key, value in values.items():
            if key not in types:
                raise GtbuildError(f"unknown key {key!r}; the keys are {', '.join(types)}")
            if not _has_type(value, types[key]):
                raise GtbuildError(f"{key} = {value!r} is not of type {types[key]}")
        manifest = Manifest(**{"name": path.stem, "format": "auto", **values})
        check_manifest(manifest)
    return manifest


def check_manifest(manifest: Manifest) -> None:
    """Refuse values that have the right type and no meaning."""
    _check_choices("command", [manifest.command], (SCALE_MAPS, HOMOGRAPHIES))
    _check_choices("label_frame", [manifest.label_frame], ("upright", "stored"))
    _check_choices("split_of", manifest.split_of.values(), SPLITS)
    if manifest.boxes:
        _check_choices("boxes", [manifest.boxes], BOX_KINDS)
    if manifest.images and not manifest.labels:
        raise GtbuildError("has `images`, and needs `labels` too")
    for key in ("photo_size", "working_size"):
        size_wh = getattr(manifest, key)
        if size_wh and (len(size_wh) != 2 or min(size_wh) < 1):
            raise GtbuildError(f"{key} must be [width, height]")
    try:
        "x".encode(manifest.encoding or "utf-8")
    except LookupError, ValueError:
        raise GtbuildError(
            f"{manifest.encoding!r} is no text encoding; --encoding takes a name such as cp1252, gbk or cp932"
        ) from None


def _check_choices(key: str, given: Iterable[str], allowed: Sequence[str]) -> None:
    if not set(given) <= set(allowed):
        raise GtbuildError(f"{key} takes {' or '.join(allowed)}")


def _has_type(value: Any, expected: Any) -> bool:
    container = get_origin(expected)
    if container is None:
        return type(value) is expected or (expected is float and type(value) is int)
    if not isinstance(value, container):
        return False
    items = value.values() if isinstance(value, dict) else value
    return all(_has_type(item, get_args(expected)[-1]) for item in items)
