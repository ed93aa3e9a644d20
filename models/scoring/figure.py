"""A figure for a paper: each photo beside its true density map and each model's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from gtbuild.errors import GtbuildError, some_of
from gtbuild.manifest import SCALE_MAPS
from gtbuild.shards.reader import Shards
from gtbuild_models.counter import Counter
from gtbuild_models.engine.plots import figure_bytes
from gtbuild_models.engine.run_folder import fold_folder, model_files
from gtbuild_models.evaluation import ScoringRequest
from gtbuild_models.multiview.network import MapCache
from gtbuild_models.multiview.scene_counter import SceneCounter
from gtbuild_models.multiview.views import STRIDE
from gtbuild_models.pictures import SCALE_SQUARE_PX, full_colour_heads
from gtbuild_models.scoring.compare import Comparison, Competitor
from gtbuild_models.scoring.photo_names import PhotoNames
from gtbuild_models.scoring.score_file import load_predictions

SUFFIXES = ("png", "pdf")
DEFAULT_PHOTOS = 4
MOST_VIEWS = 8
_PANEL_INCHES = 2.6
_TITLE_INCHES = 0.3
_DOTS_PER_INCH = 200
_FONT_PT = 9


@dataclass
class Panel:
    """What is shown of one picture: a map, or points on the photo, or only a count."""

    count: float
    cells: np.ndarray | None = None  # (h, w) heads per cell
    stride: int = 1
    points_xy: np.ndarray | None = None


def check_names(shards: Shards, names: Sequence[str]) -> None:
    """Refuse names that fit no sample of any split."""
    unknown = list(filterfalse(_photo_names(shards, ()).names_a_photo, names))
    if unknown:
        raise GtbuildError(
            f"--photo: {shards.folder} has no {some_of(unknown)}. One name is {shards[-1].name}."
        )


def _photo_names(shards: Shards, scored: Sequence[int]) -> PhotoNames:
    splits = [sample.split for sample in shards]
    return PhotoNames(shards.kind, [sample.name for sample in shards], splits, scored, {})


def _choose_samples(shards: Shards, scored: Sequence[int], names: Sequence[str]) -> list[int]:
    """The named samples, or some at even steps of crowd size, whatever the models make of them."""
    if not names:
        by_count = sorted(scored, key=lambda index: shards[index].labelled_count)
        wanted = min(DEFAULT_PHOTOS if shards.kind == SCALE_MAPS else 1, len(by_count))
        return [by_count[int((step + 0.5) * len(by_count) / wanted)] for step in range(wanted)]
    matches = _photo_names(shards, scored).match(names)
    if matches.of_other_splits:
        raise GtbuildError(f"--photo: {some_of(matches.of_other_splits)} was not scored. Choose another.")
    return list(matches.written_as)


def draw_figure(
    comparison: Comparison, shards: Shards, names: Sequence[str], request: ScoringRequest
) -> dict[str, bytes]:
    """The figure in each of `SUFFIXES`. It has a row for each photo, or for each view of each frame."""
    predictors = [_predictor(entry, shards, request) for entry in comparison.entries]
    titles = ["Truth", *(entry.name for entry in comparison.entries)]
    rows = []
    for index in _choose_samples(shards, comparison.indices, names):
        sample = shards[index]
        views = getattr(sample, "views", [sample])
        truth = [Panel(sample.labelled_count, view.density, shards.settings["stride"]) for view in views]
        columns = [truth, *(predict(index) for predict in predictors)]
        rows += list(zip(views, zip(*columns, strict=True), strict=True))[:MOST_VIEWS]
    heights = [_PANEL_INCHES * min(view.shape_hw[0] / view.shape_hw[1], 2) for view, _ in rows]
    size = (_PANEL_INCHES * (len(titles) + 1) + 1, sum(heights) + _TITLE_INCHES * len(rows))
    # Publishers refuse the Type 3 fonts that Matplotlib embeds by default.
    with matplotlib.rc_context({"pdf.fonttype": 42, "font.size": _FONT_PT, "text.parse_math": False}):
        figure = Figure(figsize=size, layout="constrained")
        grid = figure.subplots(len(rows), len(titles) + 1, squeeze=False, height_ratios=heights)
        for axes, (view, panels) in zip(grid, rows, strict=True):
            _draw_row(figure, axes, view, titles, panels, "" if shards.kind == SCALE_MAPS else "scene ")
        return {suffix: figure_bytes(figure, suffix, _DOTS_PER_INCH) for suffix in SUFFIXES}


def _predictor(entry: Competitor, shards: Shards, request: ScoringRequest) -> Callable[[int], list[Panel]]:
    """A function from a sample's index to the panels of its views. Of several seeds it takes the first."""
    source = entry.sources[0]
    if entry.settings:
        return partial(_photo_panels if shards.kind == SCALE_MAPS else _scene_panels, source, shards, request)
    found = load_predictions(source, shards, request)

    def panels(index: int) -> list[Panel]:
        points_xy = None if found.points_xy is None else found.points_xy[index]
        return [Panel(found.counts[index], points_xy=points_xy)] * len(getattr(shards[index], "views", [0]))

    return panels


def _photo_panels(run: Path, shards: Shards, request: ScoringRequest, index: int) -> list[Panel]:
    sample = shards[index]
    model = fold_folder(run, sample.fold) if len(model_files(run)) > 1 else run
    crowd = Counter.load(model, request.device).predict_rgb(sample.image)
    return [Panel(crowd.count, crowd.cells, crowd.stride)]


def _scene_panels(run: Path, shards: Shards, request: ScoringRequest, index: int) -> list[Panel]:
    counter = SceneCounter.load(run, request.device)
    scene = counter.network.count(MapCache(counter.network, counter.device)(shards[index].views))
    return [Panel(scene.count, cells, STRIDE) for cells in scene.densities]


def _draw_row(
    figure: Figure, row: Sequence[Axes], view: Any, titles: Sequence[str], panels: Sequence[Panel], noun: str
) -> None:
    """All maps of a row share one colour scale, which is set by the truth."""
    rgb = view.image
    height, width = view.shape_hw
    extent = (0, width, height, 0)
    truth = panels[0]
    assert truth.cells is not None
    colours = PowerNorm(0.5, 0, full_colour_heads(truth.cells / truth.stride**2))
    row[0].imshow(rgb, extent=extent)
    row[0].set_title(_shortened(view.name))
    for axes, title, panel in zip(row[1:], titles, panels, strict=True):
        count = f"{panel.count:.0f}" if panel is truth else f"{panel.count:.1f}"
        axes.set_title(f"{_shortened(title)}: {noun}{count}")
        if panel.cells is None:
            axes.imshow(rgb, extent=extent, alpha=0.5)
        else:
            bottom, right = np.multiply(panel.cells.shape, panel.stride)
            heads = panel.cells * (SCALE_SQUARE_PX / panel.stride) ** 2
            heat = axes.imshow(heads, "turbo", colours, extent=(0, right, bottom, 0))
        if panel.points_xy is not None:
            x, y = panel.points_xy.T
            axes.scatter(x, y, s=2, color="red", linewidths=0)
    for axes in row:
        axes.set(xlim=(0, width), ylim=(height, 0))
        axes.set_axis_off()
    bar = row[-1].inset_axes((1.03, 0, 0.04, 1))
    figure.colorbar(heat, bar, label=f"heads per\n{SCALE_SQUARE_PX} x {SCALE_SQUARE_PX} px")


def _shortened(name: str, most: int = 30) -> str:
    return name if len(name) <= most else f"...{name[3 - most :]}"
