"""Training curves, the scatter plot of an evaluation, and heat maps."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure

from gtbuild.files import atomic_path


def draw_curves(path: Path, rows: Sequence[Mapping[str, float]]) -> None:
    figure = Figure(figsize=(10, 4))
    panels = {
        "training loss": ("loss",),
        "validation error": ("val_mae", "val_rmse", "val_game", "val_error"),
    }
    for axes, (title, prefixes) in zip(figure.subplots(1, 2, sharex=True), panels.items(), strict=True):
        for name in sorted({name for row in rows for name in row if name.startswith(prefixes)}):
            steps, values = zip(*((row["step"], row[name]) for row in rows if name in row), strict=True)
            axes.plot(steps, values, label=name, marker="." if len(steps) < 50 else "")
            axes.legend()
        axes.set(title=title, xlabel="step", ylim=(0, None))
    _save(figure, path)


def draw_scatter(path: Path, predicted: Sequence[float], labelled: Sequence[float], title: str) -> None:
    figure = Figure(figsize=(6, 6))
    axes = figure.subplots()
    limits = (0, 1.05 * max(*predicted, *labelled, 1))
    axes.plot(limits, limits, color="grey", linewidth=1)
    axes.scatter(labelled, predicted, s=12)
    axes.set(xlabel="labelled count", ylabel="predicted count", xlim=limits, ylim=limits, title=title)
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    with atomic_path(path, durable=False) as temporary:
        figure.savefig(temporary, format="png")


def heat_map(rgb: np.ndarray, density: np.ndarray, count: float) -> np.ndarray:
    """The photo under its density map (same height and width), with the count in a corner."""
    # The floor keeps the faint noise on an empty scene from being stretched into a crowd.
    level = np.sqrt(np.minimum(density / max(np.quantile(density, 0.999), 1e-3), 1), dtype=np.float32)
    return _overlay(rgb, level, np.minimum(2 * level, np.float32(0.6)), count)


def weight_map(rgb: np.ndarray, weights: np.ndarray, region: np.ndarray, count: float) -> np.ndarray:
    """The photo's region under its weights, from blue (0) to red (1), with the weighted count."""
    level, opacity = (cv2.resize(part, rgb.shape[1::-1]) for part in (weights, region * np.float32(0.55)))
    return _overlay(rgb, level, opacity, count)


def _overlay(rgb: np.ndarray, level: np.ndarray, opacity: np.ndarray, count: float) -> np.ndarray:
    colours = cv2.applyColorMap((255 * level).astype(np.uint8), cv2.COLORMAP_TURBO)
    picture = cv2.blendLinear(rgb, cv2.cvtColor(colours, cv2.COLOR_BGR2RGB), 1 - opacity, opacity)
    label, size = f"{count:.0f}", max(min(rgb.shape[:2]) / 500, 0.4)
    (width, height), margin = cv2.getTextSize(label, cv2.FONT_HERSHEY_SIMPLEX, size, 2)[0], round(8 * size)
    picture[: height + 2 * margin, : width + 2 * margin] = 0
    return cv2.putText(
        picture, label, (margin, height + margin), cv2.FONT_HERSHEY_SIMPLEX, size, (255,) * 3, 2
    )
