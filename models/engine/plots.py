"""What plots share: a title that holds users' own names, markers, and saving."""

import io
import textwrap
import warnings

from matplotlib.figure import Figure

_TITLE_CHARACTERS_PER_INCH = 10
_MOST_MARKED_POINTS = 50


def set_title(figure: Figure, title: str) -> None:
    """Show text as it is: `$` starts no formula. Bytes of a file name that are not UTF-8 become `?`."""
    text = title.encode(errors="replace").decode()
    line_length = round(figure.get_figwidth() * _TITLE_CHARACTERS_PER_INCH)
    figure.suptitle(textwrap.fill(text, line_length), parse_math=False)


def marker_for(points: int) -> str:
    """A short curve shows its points. A single point would be invisible otherwise."""
    return "." if points < _MOST_MARKED_POINTS else ""


def figure_bytes(figure: Figure, suffix: str = "png", dots_per_inch: int | None = None) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # Such a letter is drawn as a box.
        figure.savefig(file, format=suffix, dpi=dots_per_inch)
    return file.getvalue()
