"""How long jobs tell of their progress and their results, without knowing about terminals."""

import csv
import io
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from gtbuild.files import spreadsheet_text

ProgressBar = AbstractContextManager[Callable[[int], None]]


class Reporter(NamedTuple):
    """Silent by default. `progress(description, total)` gives a function that advances a bar."""

    say: Callable[[str], None] = lambda message: None
    progress: Callable[[str, int], ProgressBar] = lambda *_: nullcontext(lambda steps: None)


def csv_bytes(rows: Sequence[Mapping[str, object]]) -> bytes:
    """A CSV file of rows whose keys are the columns. A row may leave columns out."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list({column: None for row in rows for column in row}))
    writer.writeheader()
    writer.writerows({column: _cell(value) for column, value in row.items()} for row in rows)
    return text.getvalue().encode(errors="surrogateescape")


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.7g}"
    return spreadsheet_text(value) if isinstance(value, str) else value
