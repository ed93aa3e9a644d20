"""The plot of a video's counts by time."""

import io
import warnings
from collections.abc import Mapping, Sequence

import matplotlib
from matplotlib.figure import Figure

_MOST_MARKED_POINTS = 50
_HEADROOM = 1.1


def count_plot(times_s: Sequence[float], curves: Mapping[str, Sequence[float]], title: str) -> bytes:
    """A PNG file with one curve for each name."""
    file = io.BytesIO()
    # Names are the user's: `$` is no formula in them, and a letter that the font lacks is drawn as a box.
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(10, 4), layout="constrained")
        axes = figure.subplots()
        marker = "." if len(times_s) < _MOST_MARKED_POINTS else ""
        lines = [axes.plot(times_s, counts, marker=marker)[0] for counts in curves.values()]
        if len(lines) > 1:
            figure.legend(lines, list(curves), loc="outside right upper")
        highest = max(max(counts) for counts in curves.values())
        axes.set(xlabel="time (s)", ylabel="people", ylim=(0, max(highest * _HEADROOM, 1)))
        axes.set_title(title.encode(errors="replace").decode(), wrap=True)
        axes.grid(alpha=0.3)
        figure.savefig(file, format="png")
    return file.getvalue()
