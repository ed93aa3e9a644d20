"""Finding, naming and safely writing files."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from gtbuild.errors import GtbuildError

IMAGE_SUFFIXES = ("jpg", "jpeg", "png", "bmp", "tif", "tiff", "webp")
INDEX_NAME = "gtbuild.json"
_NUMBER = re.compile(r"\d+")


def natural_key(name: str) -> tuple[str, str]:
    """Sort key that puts IMG_2 before IMG_10, whatever the letter case."""
    return _NUMBER.sub(lambda digits: digits[0].zfill(20), name.lower()), name


def suffix_of(path: str) -> str:
    return path.rpartition(".")[2].lower()


def is_image(path: str) -> bool:
    return suffix_of(path) in IMAGE_SUFFIXES


def walk(root: Path) -> list[str]:
    """Return the absolute paths of the files under root, without hidden files and archive litter."""
    top = os.path.abspath(root)
    if os.path.isfile(top):
        return [Path(top).as_posix()]
    found: list[str] = []
    pending = [(top, frozenset([os.path.realpath(top)]))]
    while pending:
        folder, ancestors = pending.pop()
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.name in ("__MACOSX", "lost+found"):
                    continue
                if not entry.is_dir():
                    found.append(entry.path.replace(os.sep, "/"))
                elif (real := os.path.realpath(entry.path)) not in ancestors and not _holds_shards(real):
                    pending.append((entry.path, ancestors | {real}))
    return found


def _holds_shards(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, INDEX_NAME))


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
        error.filename = error.filename if error.filename not in (None, str(temporary)) else str(path)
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
    if not Path(os.path.abspath(path)).is_relative_to(os.path.abspath(folder)):
        raise GtbuildError(f"the name {name!r} would leave the output folder {folder}")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def spreadsheet_text(text: str) -> str:
    """Keep a CSV cell from being read as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
