"""Telling whether the input files of a stored entry have changed."""

import os
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from gtbuild.errors import blaming
from gtbuild.files import content_hash


class Signature(NamedTuple):
    size: int
    modified_ns: int
    content_hash: str


def signature(path: str) -> Signature:
    with blaming(path, "a file"):
        # The status comes first: a file replaced in between then looks changed, which is the safe error.
        status = os.stat(path)
        return Signature(status.st_size, status.st_mtime_ns, _hash_of(path, status))


def unchanged(paths: Sequence[str], stored_signatures: Sequence[Sequence]) -> bool:
    if len(paths) != len(stored_signatures):
        return False
    try:
        return all(
            _matches(path, Signature(*stored)) for path, stored in zip(paths, stored_signatures, strict=True)
        )
    except OSError:
        return False


def _matches(path: str, stored: Signature) -> bool:
    status = os.stat(path)
    if status.st_size != stored.size:
        return False
    return status.st_mtime_ns == stored.modified_ns or _hash_of(path, status) == stored.content_hash


def _hash_of(path: str, status: os.stat_result) -> str:
    return _hash_of_version(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=1024)  # Every frame of a video names the same large file.
def _hash_of_version(path: str, *version: int) -> str:
    return content_hash(path)
