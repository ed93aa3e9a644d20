"""Numbers as spreadsheets write them, with either decimal mark."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from gtbuild.errors import GtbuildError

_LONGEST_NUMBER = 40
_WITHOUT_SPACES = str.maketrans("\u2212", "-", " \u00a0\u202f\u2009'\u2019")
_SPACED = re.compile(r"[^\s'\u2019]{1,4}([\s'\u2019]\d{3})+([.,]\d*)?")  # 1 234,5 and 1'234.5
_PLAIN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,3})?")
_GROUPED = re.compile(r"[+-]?\d{1,3}([.,])\d{3}(\1\d{3})*((?!\1)[.,]\d*)?")  # 1.234,5 and 1,234.5
_LAST_MARK = re.compile(r"([.,])[^.,\n]*$", re.MULTILINE)
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d?[.,]\d{3}")  # 1,234: a little over one, or over a thousand?


@lru_cache(maxsize=4096)  # The first rows are read twice: for the layout, and as data.
def as_number(cell: str) -> float | None:
    """One cell on its own, where a lone mark is the decimal mark. None when it is no number."""
    if len(cell) > _LONGEST_NUMBER:
        return None
    if _PLAIN.fullmatch(cell):
        return float(cell.replace(",", "."))
    if cell.startswith(("\u2212", "'")) or _SPACED.fullmatch(cell):
        return as_number(cell.translate(_WITHOUT_SPACES))
    grouped = _GROUPED.fullmatch(cell)
    return as_number(cell.replace(grouped[1], "")) if grouped else None


def as_whole_number(cell: str) -> float | None:
    """For a number that is known to be whole, such as a photo's width: 1,920 and 1.920 are both 1920."""
    return as_number(re.sub("[.,]", "", cell) if _AMBIGUOUS.fullmatch(cell) else cell)


def as_numbers(
    rows: Sequence[Sequence[str]], row_numbers: Sequence[int], decimal_marks: set[str]
) -> np.ndarray:
    """Return (rows, columns) numbers. `decimal_marks` collects the marks that the table's clear cells use."""
    parsed = {cell: as_number(cell) for cell in set().union(*rows)}
    ambiguous = set(filter(_AMBIGUOUS.fullmatch, parsed))
    clear = [cell for cell, value in parsed.items() if value is not None and cell not in ambiguous]
    # Of two marks in one number, the later one is the decimal mark.
    decimal_marks.update(_LAST_MARK.findall("\n".join(clear)))
    if len(decimal_marks) == 1:
        parsed |= {cell: as_whole_number(cell) for cell in ambiguous if cell[-4] not in decimal_marks}
    elif decimal_marks or len(clear) > 1:  # Both marks are in use, or the other cells are whole numbers.
        parsed |= dict.fromkeys(ambiguous)
    values = np.array([parsed[cell] for row in rows for cell in row], float).reshape(len(rows), -1)
    faults = np.argwhere(~np.isfinite(values))
    if len(faults):
        row, column = faults[0]
        cell = rows[row][column]
        if cell in ambiguous:
            cause = f"{cell} could hold a decimal mark or a thousands separator; save without the latter"
        else:
            cause = f"{cell[:40]!r} is not a finite number" if cell else "a coordinate is missing"
            cause += "; fix or remove that row"
        raise GtbuildError(f"row {row_numbers[row]}: {cause}")
    return values
