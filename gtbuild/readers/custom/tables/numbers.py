"""Numbers as spreadsheets write them, with either decimal mark."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from gtbuild.errors import GtbuildError

_PLAIN = re.compile(r"[+-]?(\d{1,40}([.,]\d{0,40})?|[.,]\d{1,40})([eE][+-]?\d{1,3})?")
_GROUPED = re.compile(r"[+-]?\d{1,3}([.,\s'\u2019])\d{3}(\1\d{3}){0,9}((?!\1)[.,]\d*)?")  # 1.234,5 or 1 234.5
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d?[.,]\d{3}")  # 1,234: a little over one, or over a thousand?


def as_number(cell: str) -> float | None:
    """One cell on its own, where a lone mark is the decimal mark. None when it is no number."""
    if cell.replace(".", "", 1).isdecimal() or _PLAIN.fullmatch(cell):  # The first test is the quicker one.
        return float(cell.replace(",", "."))
    grouped = _GROUPED.fullmatch(cell)
    simpler = cell.replace(grouped[1], "") if grouped else cell.lstrip("'").replace("\N{MINUS SIGN}", "-")
    return None if simpler == cell else as_number(simpler)


def count_numbers(cells: Iterable[str]) -> int:
    return sum(as_number(cell) is not None for cell in cells)


def as_whole_number(cell: str) -> float | None:
    """For a number that is known to be whole, such as a photo's width: 1,920 and 1.920 are both 1920."""
    return as_number(re.sub("[.,]", "", cell) if _AMBIGUOUS.fullmatch(cell) else cell)


def as_numbers(
    columns: Sequence[Sequence[str]], row_numbers: Sequence[int], decimal_marks: set[str]
) -> np.ndarray:
    """Return (rows, columns) numbers, with NaN in the rows whose cells are all empty.

    `decimal_marks` collects the marks that the table's clear cells use. They settle what 1,234 means.
    """
    parsed = {cell: as_number(cell) for cell in set().union(*columns)}
    ambiguous = {cell for cell in parsed if cell[-4:-3] in ".," and _AMBIGUOUS.fullmatch(cell)}
    clear = [cell for cell, value in parsed.items() if value is not None and cell not in ambiguous]
    # Of two marks in one number, the later one is the decimal mark.
    decimal_marks.update(mark for mark in ".," if re.search(f"[{mark}][^., ]* ", " ".join([*clear, ""])))
    if len(decimal_marks) == 1:
        parsed |= {cell: as_whole_number(cell) for cell in ambiguous if cell[-4] not in decimal_marks}
    elif decimal_marks or len(clear) > 1:  # Both marks are in use, or the other cells are whole numbers.
        parsed |= dict.fromkeys(ambiguous)
    values = np.array([[parsed[cell] for cell in cells] for cells in columns], float).T
    for row, column in np.argwhere(~np.isfinite(values)):
        cell = columns[column][row]
        if cell in ambiguous:
            raise GtbuildError(
                f"row {row_numbers[row]}: {cell} could hold a decimal mark or a thousands separator; "
                "save without the latter"
            )
        if any(cells[row] for cells in columns):
            cause = f"{cell[:40]!r} is not a finite number" if cell else "a coordinate is missing"
            raise GtbuildError(f"row {row_numbers[row]}: {cause}; fix or remove that row")
    return values
