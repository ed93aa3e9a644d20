"""What plots share: a title that holds users' own names, and saving."""

import io
import textwrap
import warnings

from matplotlib.figure import Figure

_TITLE_CHARACTERS_PER_INCH = 10


def set_title(figure: Figure, title: str) -> None:
    """Show text as it is: `$` starts no formula. Bytes of a file name that are not UTF-8 become `?`."""
    text = title.encode(errors="replace").decode()
    line_length = round(figure.get_figwidth() * _TITLE_CHARACTERS_PER_INCH)
    figure.suptitle(textwrap.fill(text, line_length), parse_math=False)


def png_bytes(figure: Figure) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # Such a letter is drawn as a box.
        figure.savefig(file, format="png")
    return file.getvalue()
