"""Taking each step for several photos before the next step.

Decoding one photo pushes all other code out of the processor's caches. So a small step, such as reading a
label file, takes several times as long between two photos as it does right after itself.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

# A function that pauses at each bare `yield`, and then returns its result. Whatever it holds at a pause is
# in memory once for each task, so it must not pause with decoded pixels or maps.
type Steps[Result] = Generator[None, None, Result]


def in_lockstep[Result](tasks: Sequence[Steps[Result]]) -> Iterator[Result]:
    """Let the tasks take turns, a step each. Yield each result as early as the tasks' order allows."""
    running = deque(enumerate(tasks))
    results: dict[int, Result] = {}
    for wanted in range(len(tasks)):
        while wanted not in results:
            number, task = running.popleft()
            try:
                next(task)
                running.append((number, task))
            except StopIteration as end:
                results[number] = end.value
        yield results.pop(wanted)


def run_alone[Result](task: Steps[Result]) -> Result:
    return next(in_lockstep([task]))


def as_one_step[Result](function: Callable[..., Result], *arguments: Any) -> Steps[Result]:
    yield
    return function(*arguments)
