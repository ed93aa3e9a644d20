"""Numbers as spreadsheets write them, with either decimal mark."""

import re
from collections.abc import Sequence

import numpy as np

from gtbuild.errors import GtbuildError

_SPACES = str.maketrans("\u2212", "-", " \u00a0\u202f\u2009'\u2019")
_SPACED = re.compile(r"[^\s'\u2019]{1,4}([\s'\u2019]\d{3})+([.,]\d*)?")
_PLAIN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,3})?")
_GROUPED = re.compile(r"[+-]?\d{1,3}([.,])\d{3}(\1\d{3})*((?!\1)[.,]\d*)?")
_EITHER = re.compile(r"[+-]?[1-9]\d?[.,]\d{3}")  # 1,234: a little over one, or over a thousand?


def as_number(cell: str) -> float | None:
    """One cell on its own, where a lone mark is the decimal mark. None when it is no number."""
    if len(cell) > 40:
        return None
    if _PLAIN.fullmatch(cell):
        return float(cell.replace(",", "."))
    if cell.startswith(("\u2212", "'")) or _SPACED.fullmatch(cell):
        cell = cell.translate(_SPACES)
    if not _PLAIN.fullmatch(cell) and (grouped := _GROUPED.fullmatch(cell)):
        cell = cell.replace(grouped[1], "")
    return float(cell.replace(",", ".")) if _PLAIN.fullmatch(cell) else None


def as_side(cell: str) -> float | None:
    """A photo's width or height, which is whole: 1,920 and 1.920 are both 1920."""
    return as_number(cell[:-4] + cell[-3:] if _EITHER.fullmatch(cell) else cell)


def as_numbers(columns: Sequence[Sequence[str]], row_numbers: Sequence[int]) -> np.ndarray:
    """Return (rows, columns). The other cells settle whether the mark in `1,234` is a decimal mark."""
    cells = [cell for row in zip(*columns, strict=True) for cell in row]
    parsed = {cell: as_number(cell) for cell in set(cells)}
    if unclear := {cell for cell in parsed if _EITHER.fullmatch(cell)}:
        clear = [cell for cell, value in parsed.items() if value is not None and cell not in unclear]
        decimal_marks = {max(".,", key=cell.rfind) for cell in clear if "." in cell or "," in cell}
        if len(decimal_marks) == 1:
            parsed |= {
                cell: float(cell[:-4] + cell[-3:]) for cell in unclear if cell[-4] not in decimal_marks
            }
        elif clear and (decimal_marks or len(clear) > 1):
            position = next(position for position, cell in enumerate(cells) if cell in unclear)
            raise GtbuildError(
                f"row {row_numbers[position // len(columns)]}: {cells[position]} could have a decimal mark "
                "or a thousands separator; save the table without thousands separators"
            )
    values = np.array([parsed[cell] for cell in cells], float)
    if len(bad := np.flatnonzero(~np.isfinite(values))):
        what = (
            f"{cells[bad[0]][:40]!r} is not a finite number" if cells[bad[0]] else "a coordinate is missing"
        )
        raise GtbuildError(f"row {row_numbers[bad[0] // len(columns)]}: {what}; fix or remove that row")
    return values.reshape(-1, len(columns))
