"""Running calls on the cores of this machine."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from typing import Any

import cv2

from gtbuild.errors import GtbuildError

_PARENT_CHECK_S = 0.1


def in_parallel[Result](
    function: Callable[..., Result], calls: Sequence[tuple[Any, ...]], workers: int | None
) -> Iterator[Result]:
    """Yield `function(*call)` as each call ends. `workers` defaults to the cores that we may use."""
    if workers == 1 or len(calls) < 2:
        cv2.setNumThreads(1)
        yield from (function(*call) for call in calls)
        return
    import joblib
    from joblib.externals.loky import get_reusable_executor

    workers = min(workers or joblib.cpu_count(), len(calls))
    with joblib.parallel_config(
        "loky", inner_max_num_threads=1, initializer=_start_worker, initargs=(os.getpid(),)
    ):
        pool = joblib.Parallel(workers, return_as="generator_unordered", batch_size=1, max_nbytes=None)
        try:
            yield from pool(joblib.delayed(function)(*call) for call in calls)
        except BrokenExecutor:
            raise GtbuildError(
                "a worker was killed, perhaps for lack of memory. Finished work is kept: "
                "run the same command again, with fewer --workers if it recurs."
            ) from None
    # Asked politely at exit, an idle worker can wait for ever on a lock that a killed one held.
    get_reusable_executor(reuse=True).shutdown(kill_workers=True)


def _start_worker(parent: int) -> None:
    cv2.setNumThreads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C, and ends its workers.
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> None:
    """A killed parent cannot end its workers, which would otherwise idle for minutes."""
    while os.getppid() == parent:
        time.sleep(_PARENT_CHECK_S)
    os._exit(1)
