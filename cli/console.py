"""What both commands share: one-line errors and progress on stderr."""

import _thread
import errno
import io
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import ArgumentError
from typing import Any

import click

from gtbuild.errors import GtbuildError


class Commands(click.Group):
    """Shows refusals, file errors and Ctrl-C without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # A file's name need not fit the terminal's encoding.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with _insistent_ctrl_c():
                return super().invoke(ctx)
        except GtbuildError as error:
            raise click.ClickException(str(error)) from None
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has left.
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                message += ". Finished work is kept: free some space and run the same command again."
            raise click.ClickException(message) from None
        except (KeyboardInterrupt, ArgumentError) as error:
            if "KeyboardInterrupt" not in repr(error):  # ctypes wraps one that lands in a call of the solver.
                raise
            click.echo("Interrupted. Finished work is kept: run the same command again to go on.", err=True)
            raise click.exceptions.Exit(130) from None


@contextmanager
def _insistent_ctrl_c() -> Iterator[None]:
    """Python drops a Ctrl-C that lands in a finaliser, as h5py's often are. Repeat it a moment later."""

    def repeat(lost: Any) -> None:
        if lost.exc_type is KeyboardInterrupt:
            threading.Timer(0.005, _thread.interrupt_main).start()
        else:
            usual(lost)

    usual, sys.unraisablehook = sys.unraisablehook, repeat
    try:
        yield
    finally:
        sys.unraisablehook = usual


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield `advance(n)` of a progress bar, which only a terminal shows."""
    if not sys.stderr.isatty():
        yield lambda steps: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(description), total=total)
        yield lambda steps: bar.advance(task, steps)
