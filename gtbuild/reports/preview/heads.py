"""One photo with a circle per head, its segments and its four bands."""

import cv2
import numpy as np

from gtbuild.reports.preview.drawing import (
    BAND_COLOURS,
    WHITE,
    captioned,
    draw_circles,
    sheet,
    tinted,
    zoomed,
)
from gtbuild.scale import MRF_METHODS, segment_heads
from gtbuild.shards.samples import Sample
from gtbuild.shards.schema import Json

PANEL_PX = 1024  # The long side of the two large panels. The bands have half of it.
_SEGMENT_OPACITY = 0.6
_DARKEST_SEGMENT = 60


def draw_sample(sample: Sample, settings: Json) -> np.ndarray:
    photo = sample.image
    method = settings["scale"]
    zoom = PANEL_PX / max(sample.shape_hw)
    px_per_cell = settings["stride"] * zoom
    panel = zoomed(photo, zoom)

    circles = panel.copy()
    for band, colour in enumerate(BAND_COLOURS):
        members = sample.band_index == band
        draw_circles(circles, sample.points_xy[members] * zoom, sample.head_sizes[members] * zoom, colour)
    top_row = [captioned(circles, f"{sample.count:,} heads, sized by {method}")]
    if method in MRF_METHODS:
        instance_map = segment_heads(photo, sample.points_xy, method)
        top_row.append(captioned(_segments(panel, instance_map, sample.count), "segments"))
    else:
        top_row.append(
            captioned(tinted(panel // 2, _strength(sample.density), WHITE, px_per_cell), "density")
        )

    small_and_dim = zoomed(photo, zoom / 2) // 2
    bottom_row = []
    for band, (density, colour) in enumerate(zip(sample.bands, BAND_COLOURS, strict=True)):
        heat = tinted(small_and_dim, _strength(density), colour, px_per_cell / 2)
        bottom_row.append(captioned(heat, f"band {band}: {density.sum():.1f} heads"))
    return sheet([top_row, bottom_row])


def _strength(density: np.ndarray) -> np.ndarray:
    """From 0 to 1. The square root keeps large, faint heads visible beside small ones."""
    peak = density.max()
    return np.sqrt(density / peak) if peak > 0 else density


def _segments(panel: np.ndarray, instance_map: np.ndarray, heads: int) -> np.ndarray:
    """Each head in a colour of its own, on a dimmed background."""
    height, width = panel.shape[:2]
    head_of_pixel = cv2.resize(instance_map, (width, height), interpolation=cv2.INTER_NEAREST_EXACT).astype(
        int
    )
    # The one colour more is for the background's index, -1.
    colours = np.random.default_rng(0).integers(_DARKEST_SEGMENT, 256, (heads + 1, 3), np.uint8)
    painted = cv2.addWeighted(panel, 1 - _SEGMENT_OPACITY, colours[head_of_pixel], _SEGMENT_OPACITY, 0)
    return np.where(head_of_pixel[..., None] < 0, panel // 2, painted)
