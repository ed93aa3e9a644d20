"""Finding, naming and safely writing files."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import xxhash

from gtbuild.errors import GtbuildError, some_of

INDEX_NAME = "gtbuild.json"
LEDGER_NAME = ".gtbuild-files"
_NUMBER = re.compile(r"\d+")
_NUMBER_WIDTH = 20  # Numbers padded to one width sort as text.
_READ_BLOCK_BYTES = 2**16


def natural_key(name: str) -> tuple[str, str]:
    """Sort key that puts IMG_2 before IMG_10, whatever the letter case."""
    return _NUMBER.sub(lambda digits: digits[0].zfill(_NUMBER_WIDTH), name.lower()), name


def suffix_of(path: str) -> str:
    return path.rpartition(".")[2].lower()


def walk(root: Path) -> list[str]:
    """Return the absolute paths of the files under root, without hidden files and archive litter.

    What gtbuild wrote and is no input is left out too: shards, and the side files of an export.
    """
    top = os.path.abspath(root)
    if os.path.isfile(top):
        return [Path(top).as_posix()]
    found: list[str] = []
    pending = [(top, frozenset([os.path.realpath(top)]))]
    while pending:
        folder, ancestors = pending.pop()
        left_out = {"__MACOSX", "lost+found", *_side_files_of_export(Path(folder))}
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.name in left_out:
                    continue
                if not entry.is_dir():
                    found.append(entry.path.replace(os.sep, "/"))
                    continue
                real = os.path.realpath(entry.path)
                if real not in ancestors and not _holds_shards(real):  # A link may lead in a circle.
                    pending.append((entry.path, ancestors | {real}))
    return found


def _holds_shards(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, INDEX_NAME))


def _side_files_of_export(folder: Path) -> list[str]:
    """These only repeat an export's labels, unless someone has edited them."""
    if not (folder / LEDGER_NAME).exists():
        return []
    paths = list(folder.glob("counts_*.csv"))
    if (folder / "annotations.json").exists():
        paths += folder.glob("annotations_*.json")
    written = OutputFolder(folder)
    return [path.name for path in paths if written.is_ours(path.name)]


@contextmanager
def atomic_path(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` on success. `durable` also survives a power cut."""
    temporary = path.with_name(f".{path.name}.{uuid4().hex[:12]}.tmp")
    try:
        yield temporary
        if durable:
            with open(temporary, "r+b") as file:
                os.fsync(file.fileno())
        os.replace(temporary, path)
    except OSError as error:
        if error.filename in (None, str(temporary)):
            error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def temporary_target(name: str) -> str | None:
    """The name that a temporary file of `atomic_path` was meant to get, or None for any other file."""
    match = re.fullmatch(r"\.(.+)\.[0-9a-f]{12}\.tmp", name)
    return match[1] if match else None


def write_atomically(path: Path, *parts: bytes, durable: bool = True) -> None:
    while True:
        try:
            with atomic_path(path, durable) as temporary, open(temporary, "wb") as file:
                file.writelines(parts)
            return
        except FileNotFoundError:
            # A second run on the same folder swept our temporary file away as a leftover.
            if not path.parent.is_dir():
                raise


def output_path(folder: Path, name: str) -> Path:
    """Where a sample's name goes below an output folder. Its parent folders are made."""
    path = folder / name
    if not _stays_inside(folder, path):
        raise GtbuildError(f"the name {name!r} would leave the output folder {folder}")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _stays_inside(folder: Path, path: Path) -> bool:
    return Path(os.path.abspath(path)).is_relative_to(os.path.abspath(folder))


def digest(value: object) -> str:
    """A short hash of anything that JSON can hold, the same on every machine."""
    return xxhash.xxh3_64_hexdigest(json.dumps(value, sort_keys=True).encode())


def content_hash(path: str | Path) -> str:
    # hashlib.file_digest would spend longer on its buffer than on a small file.
    checksum = xxhash.xxh3_128()
    with open(path, "rb", buffering=0) as file:
        for block in iter(lambda: file.read(_READ_BLOCK_BYTES), b""):
            checksum.update(block)
    return checksum.hexdigest()


class OutputFolder:
    """A folder for results, in which only files that gtbuild wrote are replaced, and inputs never.

    A hidden ledger in the folder lists the name and the hash of each file that gtbuild wrote. A file that
    someone has edited since then no longer matches, and is theirs. Names are relative, with `/`.

    `inputs` are the files and folders that the command reads. `recognise` tells from its content that a
    file which the ledger does not name is gtbuild's all the same, as in the folders of version 0.2.
    """

    def __init__(
        self,
        folder: Path,
        inputs: Iterable[str | Path] = (),
        recognise: Callable[[Path], bool] = lambda path: False,
    ) -> None:
        self.folder = folder
        self._inputs = {Path(os.path.realpath(path)) for path in inputs}
        self._recognise = recognise
        self._hashes: dict[str, set[str]] = {}
        ledger = folder / LEDGER_NAME
        for line in ledger.read_bytes().splitlines() if ledger.exists() else ():
            try:
                name, checksum = json.loads(line)
            except ValueError:  # An empty line, or one that a full disk cut short.
                continue
            self._hashes.setdefault(name, set()).add(checksum)

    def check(self, names: Iterable[str]) -> None:
        """Refuse unless all of these may be written. Call it before the work, so that none is wasted."""
        taken = [name for name in names if os.path.lexists(self.folder / name)]
        inputs = [name for name in taken if self._is_input(name)]
        if inputs:
            raise GtbuildError(
                f"{self.folder}: writing here would replace the input {some_of(inputs)}. Give another --out."
            )
        foreign = [name for name in taken if not self.is_ours(name)]
        if foreign:
            raise GtbuildError(
                f"{self.folder}: already holds {some_of(foreign)}, which gtbuild did not write, or which "
                "someone has changed since. Give another --out, or move what is in the way."
            )

    def write(self, name: str, content: bytes) -> Path:
        """Write one file, whole or not at all, and return its path."""
        self.check([name])
        path = write_recorded(self.folder, name, content)
        self._hashes.setdefault(name, set()).add(xxhash.xxh3_128_hexdigest(content))
        return path

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """`write` for a file that is too large for memory. Yields the temporary path to write it to."""
        self.check([name])
        with atomic_path(output_path(self.folder, name), durable=False) as temporary:
            yield temporary
            self.check([name])  # Hours may have passed.
            checksum = content_hash(temporary)
            _record(self.folder, name, checksum)
        self._hashes.setdefault(name, set()).add(checksum)

    def own_files(self) -> list[str]:
        """The files that the ledger names and that may be replaced or removed."""
        return [name for name in self._hashes if self.is_ours(name) and not self._is_input(name)]

    def remove_temporary_files(self) -> None:
        """A run that was killed leaves these beside the files that it was writing."""
        for parent in {(self.folder / name).parent for name in self._hashes}:
            for path in parent.glob(".*.tmp"):
                if temporary_target(path.name) and _stays_inside(self.folder, path):
                    path.unlink(missing_ok=True)

    def _is_input(self, name: str) -> bool:
        real = Path(os.path.realpath(self.folder / name))
        return not self._inputs.isdisjoint([real, *real.parents])

    def is_ours(self, name: str) -> bool:
        path = self.folder / name
        if not path.is_file() or not _stays_inside(self.folder, path):
            return False
        if name in self._hashes:
            return content_hash(path) in self._hashes[name]
        return self._recognise(path)


def write_recorded(folder: Path, name: str, content: bytes) -> Path:
    """`OutputFolder.write` without its check, for worker processes whose parent has checked the names."""
    path = output_path(folder, name)
    _record(folder, name, xxhash.xxh3_128_hexdigest(content))
    write_atomically(path, content, durable=False)
    return path


def _record(folder: Path, name: str, checksum: str) -> None:
    """Call it before the file is in place, so that a run which dies in between leaves none unlisted."""
    line = "\n" + json.dumps([name, checksum])
    with open(folder / LEDGER_NAME, "ab") as ledger:
        ledger.write(line.encode())


def spreadsheet_text(text: str) -> str:
    """Keep a CSV cell from being read as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
