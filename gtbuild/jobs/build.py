"""A job in its output folder: what is left to build, and when the new set takes the old one's place.

Readers go by the folder's index. An earlier set keeps the index until a run has succeeded, and keeps its
files until every shard of the new set exists. Every step is safe when other tasks do it at the same time.
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gtbuild.errors import GtbuildError
from gtbuild.files import INDEX_NAME, temporary_target, write_atomically
from gtbuild.jobs.job import Job
from gtbuild.jobs.local import in_parallel
from gtbuild.jobs.other_work import refuse_other_work
from gtbuild.jobs.plan import Shard, costliest_first, plan_shards, slot_of
from gtbuild.jobs.report import Report
from gtbuild.jobs.worker import Outcome, build_shard, current_entries
from gtbuild.shards.index import Index, ListedShard, read_index

FileVersion = tuple[int, int]  # Inode and modification time: both may repeat alone, but not together.


class Build:
    """Making one changes nothing on disk. Then call `start`, `run_here` or Slurm, and `finish`."""

    def __init__(self, job: Job, folder: Path, overwrite: bool = False) -> None:
        self.job = job
        self.folder = folder
        self.overwrite = overwrite
        self.shards = plan_shards(job)
        self.to_build: list[Shard] = []  # Costliest first.
        self.report = Report()
        self._index_bytes = _index_of(job, self.shards).to_bytes()
        # The files that --overwrite builds again although they look current.
        self.superseded: Mapping[str, FileVersion] = {}
        if overwrite:
            self.superseded = self._files_in_use()
        else:
            refuse_other_work(folder, job, Index.from_bytes(self._index_bytes))

    def start(self, share: Sequence[Shard]) -> None:
        """Get the folder ready, and find which of these shards are missing or stale."""
        self.folder.mkdir(parents=True, exist_ok=True)
        if not (self.folder / INDEX_NAME).exists():
            self._write_index()
        self._remove_temporary_files()
        self.to_build = costliest_first([shard for shard in share if not self.report_if_done(shard)])

    def report_if_done(self, shard: Shard) -> bool:
        """Add a shard to the report if its file is current, and say whether it was."""
        entries = None if self._is_superseded(shard.file) else current_entries(shard, self.folder)
        if entries is not None:
            self.report.add(Outcome(entries))
        return entries is not None

    def run_here(self, workers: int | None) -> Iterator[Outcome]:
        """Build with this machine's cores, and yield an outcome as each shard finishes."""
        reusable = defaultdict(list)
        for name in sorted(os.listdir(self.folder)):
            if not self._is_superseded(name):
                reusable[slot_of(name)].append(name)
        folder = self.folder.absolute()  # Reused workers keep their old directory.
        calls = [(self.job.builder, shard, folder, reusable[shard.slot]) for shard in self.to_build]
        for outcome in in_parallel(build_shard, calls, workers):
            self.report.add(outcome)
            yield outcome

    def finish(self) -> None:
        """Point readers to the new set. Once all of it exists, remove what it has replaced.

        While other tasks are at work, readers then find an incomplete set, and not the old one unawares.
        """
        if not self.has_the_index():
            self._write_index()
        if self.all_shards_exist():
            planned = {shard.file for shard in self.shards}
            for name in os.listdir(self.folder):
                if slot_of(name) and name not in planned:
                    (self.folder / name).unlink(missing_ok=True)

    def all_shards_exist(self) -> bool:
        return {shard.file for shard in self.shards}.issubset(os.listdir(self.folder))

    def has_the_index(self) -> bool:
        """Whether readers of the folder get this job's set, and not an earlier one."""
        path = self.folder / INDEX_NAME
        return path.exists() and path.read_bytes() == self._index_bytes

    def _write_index(self) -> None:
        write_atomically(self.folder / INDEX_NAME, self._index_bytes)

    def _files_in_use(self) -> dict[str, FileVersion]:
        """The files of the set that readers get. Others are from an overwrite that has not finished yet."""
        try:
            names = [shard.file for shard in read_index(self.folder).shards]
        except GtbuildError:
            names = [shard.file for shard in self.shards]
        versions = {name: _file_version(self.folder / name) for name in names}
        return {name: version for name, version in versions.items() if version}

    def _is_superseded(self, name: str) -> bool:
        return name in self.superseded and self.superseded[name] == _file_version(self.folder / name)

    def _remove_temporary_files(self) -> None:
        """Killed runs leave these. A live writer whose temporary file goes simply writes it again."""
        for name in os.listdir(self.folder):
            target = temporary_target(name)
            if target and (target == INDEX_NAME or slot_of(target)):
                (self.folder / name).unlink(missing_ok=True)


def _index_of(job: Job, shards: Sequence[Shard]) -> Index:
    return Index(
        kind=job.builder.kind,
        settings=job.builder.settings,
        algorithm=job.builder.algorithm,
        options=job.options,
        own_data=job.own_data,
        excluded=job.excluded,
        skipped=job.skipped.by_reason,
        shards=[
            ListedShard(shard.file, shard.units[0].split, shard.units[0].scene, len(shard.units))
            for shard in shards
        ],
    )


def _file_version(path: Path) -> FileVersion | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns
