"""What both commands share: one-line errors and progress on stderr."""

import _thread
import errno
import io
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from gtbuild.errors import GtbuildError, is_out_of_memory

_INTERRUPTED_EXIT_CODE = 130  # What shells give a program that Ctrl-C ends.
_FINALISER_S = 0.005  # Long enough for a finaliser to return.


class Commands(click.Group):
    """Shows refusals, file errors, a lack of memory and Ctrl-C without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # A file's name need not fit the terminal's encoding.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with _insistent_ctrl_c():
                return super().invoke(ctx)
        except GtbuildError as error:
            raise click.ClickException(str(error)) from None
        except BrokenPipeError, click.ClickException:
            raise  # click knows these: it ends quietly when the reader of a pipe has left.
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                message += ". Finished work is kept: free some space and run the same command again."
            raise click.ClickException(message) from None
        except KeyboardInterrupt:
            click.echo("Interrupted. Finished work is kept: run the same command again to go on.", err=True)
            raise click.exceptions.Exit(_INTERRUPTED_EXIT_CODE) from None
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            raise click.ClickException(
                f"ran out of memory ({str(error).strip() or 'no details'}). Finished work is kept: run the "
                "same command again with more memory, or with fewer --workers."
            ) from None


@contextmanager
def _insistent_ctrl_c() -> Iterator[None]:
    """Python drops a Ctrl-C that lands in a finaliser, as h5py's often are. Repeat it a moment later."""

    def repeat(lost: Any) -> None:
        if lost.exc_type is KeyboardInterrupt:
            threading.Timer(_FINALISER_S, _thread.interrupt_main).start()
        else:
            usual(lost)

    usual = sys.unraisablehook
    sys.unraisablehook = repeat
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
