"""The plot of a video's counts by time."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from gtbuild_models.engine.plots import figure_bytes, marker_for, set_title

_HEADROOM = 1.1


def count_plot(times_s: Sequence[float], curves: Mapping[str, Sequence[float]], title: str) -> bytes:
    """A PNG file with one curve for each name."""
    figure = Figure(figsize=(10, 4), layout="constrained")
    set_title(figure, title)
    axes = figure.subplots()
    lines = [axes.plot(times_s, counts, marker=marker_for(len(times_s)))[0] for counts in curves.values()]
    if len(lines) > 1:
        for label in axes.legend(lines, list(curves), loc="upper left", bbox_to_anchor=(1, 1)).get_texts():
            label.set_parse_math(False)
    highest = max(max(counts) for counts in curves.values())
    axes.set(xlabel="time (s)", ylabel="people", ylim=(0, max(highest * _HEADROOM, 1)))
    axes.grid(alpha=0.3)
    return figure_bytes(figure)
