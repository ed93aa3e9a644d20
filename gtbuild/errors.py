"""The one error that commands show without a traceback, and telling a file's faults from other faults."""

import errno
import os
import re
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

_MACHINE_ERRNOS = (errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ENOSPC, errno.EDQUOT)
# OpenCV, torch and HDF5 report a lack of memory in errors of their own.
_NO_MEMORY = re.compile(
    "insufficient memory|out of memory|can(no|')t allocate memory|bad_alloc|memory allocation failed",
    re.IGNORECASE,
)
# What our readers meet when a file has another structure than its format demands.
_WRONG_STRUCTURE = (ValueError, LookupError, TypeError, OverflowError, OSError, EOFError, SyntaxError)


class GtbuildError(ValueError):
    """A refusal that users can act on. Its message names the file, the cause and the remedy."""


@contextmanager
def naming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Put a file's name in front of a refusal. Other errors pass: use this around code that is no parser."""
    try:
        yield
    except GtbuildError as error:
        if str(error).startswith(f"{path}: "):
            raise
        raise type(error)(f"{path}: {error}") from None


@contextmanager
def blaming(path: str | os.PathLike[str], expected: str) -> Iterator[None]:
    """Turn a parser's complaint about a user's file into a refusal that names the file.

    A bug, or a lack of memory, is not the file's fault, and passes as it is.
    """
    with naming(path):
        try:
            # Their warnings are about input that the checks which follow accept or refuse in plainer words.
            with warnings.catch_warnings(action="ignore"):
                yield
        except GtbuildError:
            raise
        except RecursionError:
            raise GtbuildError(f"nested deeper than the limit of {sys.getrecursionlimit():,}") from None
        except Exception as error:
            if not is_fault_of_file(error):
                raise
            raise GtbuildError(_complaint(error, expected)) from error


def is_fault_of_file(error: Exception) -> bool:
    """Whether an error, raised while a file was parsed, says something about that file."""
    if is_out_of_memory(error) or isinstance(error, NameError | ImportError):
        return False
    if isinstance(error, OSError):
        return error.errno not in _MACHINE_ERRNOS
    if type(error).__module__ != "builtins" or _raised_in_library(error):
        return True  # Libraries raise nearly every type on damaged input.
    if isinstance(error, AttributeError):
        # A list where an object should be is the file's fault. A missing name in our own code is not.
        is_parsed_value = isinstance(error.obj, dict | list | str | int | float | None)
        return error.name is not None and is_parsed_value
    return isinstance(error, _WRONG_STRUCTURE)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or bool(_NO_MEMORY.search(str(error)))


def _raised_in_library(error: Exception) -> bool:
    *_, (innermost_frame, _line) = traceback.walk_tb(error.__traceback__)
    package, _, submodule = innermost_frame.f_globals.get("__name__", "").partition(".")
    return package in sys.stdlib_module_names or (bool(submodule) and not package.startswith("gtbuild"))


def _complaint(error: Exception, expected: str) -> str:
    if isinstance(error, OSError) and error.errno and error.filename:
        return f"cannot be opened ({error.strerror}); check that it is there, and that you may read it"
    cause = str(error) or type(error).__name__
    if isinstance(error, KeyError):
        cause += " is missing"
    return f"cannot be read as {expected} ({cause}); fix or replace it"


def some_of(names: Sequence[object], most: int = 5) -> str:
    """List the first few names for a message."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest
