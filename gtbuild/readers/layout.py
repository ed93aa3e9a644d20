"""Matching a folder's files against a manifest's path templates.

A template is the end of a path, in any letter case. `{image}` stands for a photo's suffix, `{split}` for
train, val or test, and any other `{field}` for part of one name. Files pair up when their fields agree.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from gtbuild.errors import GtbuildError, some_of
from gtbuild.files import walk
from gtbuild.manifest import SPLITS, Manifest
from gtbuild.photo_files import PHOTO_SUFFIXES, UNREADABLE_SUFFIXES, without_converted


class Found(NamedTuple):
    """A file that fits a template."""

    path: str
    base: str  # The folders before the template.
    key: tuple[str, ...]  # The asked-for fields, in lower case.
    rank: int  # Which template matched.

    @property
    def name(self) -> str:
        return self.path[len(self.base) :]


def list_files(folder: Path, manifest: Manifest) -> list[str]:
    """The absolute paths of a data set's files, without those in the manifest's `ignore_folders`."""
    if not folder.exists():
        raise not_found(manifest.title or "the data", folder, manifest)
    files = walk(folder)
    if manifest.ignore_folders:
        ignored = re.compile(f"/({'|'.join(map(re.escape, manifest.ignore_folders))})/", re.IGNORECASE)
        # The search starts at the root's own name: folders above it say nothing about the data.
        start = len(folder.absolute().parent.as_posix().rstrip("/"))
        files = [path for path in files if not ignored.search(path, start)]
    return files


def not_found(what: str, folder: Path, manifest: Manifest) -> GtbuildError:
    """The refusal that says where gtbuild looked, and where to get the data."""
    source = f" Get it from {manifest.source}." if manifest.source else ""
    return GtbuildError(
        f"{folder}: found no trace of {what} there.{source} "
        "If it is elsewhere, point --root at it (or --labels, for labels kept apart)."
    )


def match(files: Iterable[str], templates: Sequence[str], key_fields: Sequence[str]) -> list[Found]:
    """The files that fit a template, each with its values of `key_fields`."""
    patterns = [(_pattern(template), template.count("/") + 1) for template in templates]
    found = []
    for path in without_converted(list(files)):
        for rank, (pattern, depth) in enumerate(patterns):
            start = len(path.rsplit("/", depth)[0]) + 1
            hit = pattern.fullmatch(path, start)
            if hit:
                fields = hit.groupdict()
                key = tuple([fields.get(name, "").lower() for name in key_fields])
                found.append(Found(path, path[:start], key, rank))
                break
    return found


def by_key(found: Iterable[Found]) -> dict[tuple[str, ...], Found]:
    """Keep the best-ranked file for each key, and refuse a tie."""
    best: dict[tuple[str, ...], Found] = {}
    for file in sorted(found, key=lambda file: file.rank):
        rival = best.setdefault(file.key, file)
        if rival is not file and rival.rank == file.rank:
            first, second = sorted([rival.path, file.path])
            raise GtbuildError(
                f"{first}: {second} claims the same place in the data set. "
                "Remove one, or point --root and --labels at one copy."
            )
    return best


def only_base(found: Sequence[Found], root: Path) -> str:
    """The one folder that holds the data set."""
    bases = sorted({file.base for file in found})
    if len(bases) > 1:
        raise GtbuildError(f"{root}: holds several data sets ({some_of(bases)}); point --root at one")
    return bases[0]


def _pattern(template: str) -> re.Pattern[str]:
    special = {
        "image": f"(?:{'|'.join(PHOTO_SUFFIXES + UNREADABLE_SUFFIXES)})",
        "split": f"(?P<split>{'|'.join(SPLITS)})",
        "any": "[^/]*",
    }
    parts = re.split(r"\{([a-z_]+)\}", template)
    parts[::2] = map(re.escape, parts[::2])
    parts[1::2] = [special.get(name, f"(?P<{name}>[^/]+)") for name in parts[1::2]]
    try:
        return re.compile("".join(parts), re.IGNORECASE)
    except re.error:
        raise GtbuildError(f"the manifest's template {template!r} names a field twice") from None
