"""Writing an export into its folder: only over gtbuild's own files, and going on after a stop."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from gtbuild.errors import GtbuildError
from gtbuild.files import (
    LEDGER_NAME,
    OutputFolder,
    digest,
    temporary_target,
    write_atomically,
    write_recorded,
)
from gtbuild.jobs.local import in_parallel
from gtbuild.manifest import SCALE_MAPS, SPLITS
from gtbuild.reports.export.frames import plan_frames
from gtbuild.reports.export.photos import plan_photos
from gtbuild.reports.export.request import MULTI_VIEW, ExportItem, ExportOptions, ExportPlan
from gtbuild.shards.reader import Shards, open_shards
from gtbuild.shards.schema import USER_BLOCK_BYTES

# Present while an export into an empty folder has not finished. It holds a hash of the shards and options.
_UNFINISHED_NAME = ".gtbuild-unfinished"
_ITEMS_PER_CALL = 16


class Export:
    """Making one changes nothing on disk, and refuses whatever cannot be done. Then call `run`."""

    def __init__(self, shards_folder: Path, options: ExportOptions, overwrite: bool) -> None:
        shards = open_shards(shards_folder)
        self.out = options.out
        self._options = options
        self._shards = shards
        self.plan = _plan(shards, options)
        self.items = [item for item in self.plan.items if item.split in options.splits]
        if not self.items:
            raise GtbuildError(f"{shards_folder}: has no {options.split or 'usable'} samples")

        self._identity = _identity(shards, options)
        marker = self.out / _UNFINISHED_NAME
        self._resumes = marker.is_file() and marker.read_bytes() == self._identity
        self._is_fresh = not self.out.exists() or all(map(_is_bookkeeping, os.listdir(self.out)))
        if not (self._is_fresh or self._resumes or overwrite):
            raise GtbuildError(
                f"{self.out}: is not empty. Choose a new folder, or replace an export with --overwrite."
            )
        self._folder = OutputFolder(self.out, inputs=[self.out] if _holds_inputs(self.out, shards) else [])
        self._folder.check([*_file_names(self.items), *_list_names(self.plan)])

    def run(self, workers: int | None, advance: Callable[[int], None]) -> list[str]:
        """Write the files, and return the lines of a summary."""
        earlier = set(self._folder.own_files())
        self._start()
        to_write = self.items
        if self._resumes and not self.plan.needs_annotations:
            to_write = [item for item in self.items if not earlier.issuperset(item.file_names)]
        advance(len(self.items) - len(to_write))

        starts = range(0, len(to_write), _ITEMS_PER_CALL)
        calls = [(to_write[start : start + _ITEMS_PER_CALL], self.out.absolute()) for start in starts]
        annotations: dict[str, Any] = {}
        for written in in_parallel(_write_items, calls, workers):
            annotations |= written
            advance(len(written))
        for name, content in self.plan.lists(annotations):
            write_recorded(self.out, name, content)

        if earlier:
            self._remove_replaced(earlier)
        (self.out / _UNFINISHED_NAME).unlink(missing_ok=True)
        return [self._headline(), *(f"  {remark}" for remark in self.plan.remarks)]

    def _start(self) -> None:
        self.out.mkdir(parents=True, exist_ok=True)
        self._folder.remove_temporary_files()
        if self._is_fresh:
            write_atomically(self.out / _UNFINISHED_NAME, self._identity, durable=False)
        elif not self._resumes:  # Old and new files now mix, so none can be taken for finished.
            (self.out / _UNFINISHED_NAME).unlink(missing_ok=True)

    def _remove_replaced(self, earlier: set[str]) -> None:
        """Left in place, a photo that has changed its split would be in two. Other splits' files stay."""
        whole = _plan(self._shards, replace(self._options, split=None)) if self._options.split else self.plan
        for name in earlier - {*_file_names(whole.items), *_list_names(whole)}:
            (self.out / name).unlink()
            with suppress(OSError):  # A folder that still holds files stays.
                for parent in Path(name).parents[:-1]:
                    (self.out / parent).rmdir()

    def _headline(self) -> str:
        sizes = Counter(item.split for item in self.items)
        splits = ", ".join(f"{sizes[split]:,} {split}" for split in SPLITS if sizes[split])
        heads = sum(item.count for item in self.items)
        return f"{self.out}: {len(self.items):,} {self.plan.noun}, {heads:,} heads ({splits})"


def _plan(shards: Shards, options: ExportOptions) -> ExportPlan:
    if shards.kind == SCALE_MAPS:
        if options.format == MULTI_VIEW:
            raise GtbuildError(f"{shards.folder}: holds single photos; choose another --format")
        return plan_photos(shards, options)
    if options.format != MULTI_VIEW:
        raise GtbuildError(f"{shards.folder}: holds multi-view shards; use --format {MULTI_VIEW}")
    return plan_frames(shards, options)


def _file_names(items: Sequence[ExportItem]) -> list[str]:
    return [name for item in items for name in item.file_names]


def _list_names(plan: ExportPlan) -> list[str]:
    return [name for name, _content in plan.lists(defaultdict(list))]


def _identity(shards: Shards, options: ExportOptions) -> bytes:
    """A shard's first bytes hold the checksum of all the rest."""
    checksums = []
    for shard in shards.index_file.shards:
        with open(shards.folder / shard.file, "rb") as file:
            checksums.append(file.readline(USER_BLOCK_BYTES).hex())
    return digest([checksums, repr(replace(options, out=Path()))]).encode()


def _is_bookkeeping(name: str) -> bool:
    return (temporary_target(name) or name) in (LEDGER_NAME, _UNFINISHED_NAME)


def _holds_inputs(out: Path, shards: Shards) -> bool:
    """Whether the shards were built from files in this folder, which may be an earlier export."""
    if not out.exists():
        return False
    options = shards.index_file.options
    sources = [Path(options[key]) for key in ("root", "labels") if options[key]]
    if options["root"] and shards.kind == SCALE_MAPS:
        sources += [Path(options["root"], sample.name) for sample in shards]
    real_out = out.resolve()
    return any(source.resolve().is_relative_to(real_out) for source in sources)


def _write_items(items: Sequence[ExportItem], out: Path) -> dict[str, Any]:
    """Return each item's annotations, by its first file name."""
    annotations = {}
    for item in items:
        rendered = item.render()
        for name, content in zip(item.file_names, rendered.contents, strict=True):
            write_recorded(out, name, content)
        annotations[item.file_names[0]] = rendered.annotations
    return annotations
