"""The official counts, which stand beside every export because published scores use them."""

import csv
import io
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gtbuild.errors import some_of
from gtbuild.files import spreadsheet_text
from gtbuild.manifest import SPLITS


class CountRow(NamedTuple):
    """The fields are the columns of the table."""

    exported_file: str
    name: str
    split: str
    exported_count: int
    official_count: int


def count_tables(rows: Sequence[CountRow], splits: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the content of a CSV file for each of these splits that has rows."""
    for split in splits:
        members = [row._replace(name=spreadsheet_text(row.name)) for row in rows if row.split == split]
        if members:
            text = io.StringIO()
            csv.writer(text, lineterminator="\n").writerows([CountRow._fields, *members])
            yield f"counts_{split}.csv", text.getvalue().encode(errors="backslashreplace")


def count_remarks(
    rows: Sequence[CountRow], cause: str = "points outside a photo are dropped"
) -> Iterator[str]:
    for split in SPLITS:
        names = [row.name for row in rows if row.split == split and row.exported_count != row.official_count]
        if names:
            yield (
                f"{len(names):,} {split} counts differ from the labels', since {cause}: {some_of(names, 3)}. "
                f"Score against official_count in counts_{split}.csv"
            )
