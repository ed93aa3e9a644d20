"""One photo with a circle per head, its segments and its four bands."""

import cv2
import numpy as np

from gtbuild.reports.preview.drawing import BAND_COLOURS, captioned, draw_circles, sheet, tinted, zoomed
from gtbuild.shards.samples import Sample
from gtbuild.shards.schema import Json

PANEL_PX = 1024


def draw_sample(sample: Sample, settings: Json) -> np.ndarray:
    photo, zoom = sample.image, PANEL_PX / max(sample.shape_hw)
    panel = zoomed(photo, zoom)
    circles = panel.copy()
    for band, colour in enumerate(BAND_COLOURS):
        members = sample.band_index == band
        draw_circles(circles, sample.points_xy[members] * zoom, sample.head_sizes[members] * zoom, colour)
    if settings["scale"].startswith("mrf"):
        second = captioned(_segments(photo, panel, sample.points_xy, settings["scale"]), "segments")
    else:
        heat = tinted(panel // 2, _relative(sample.density), (255, 255, 255), settings["stride"] * zoom)
        second = captioned(heat, "density")
    dimmed, bands = zoomed(photo, zoom / 2) // 2, []
    for band, (density, colour) in enumerate(zip(sample.bands, BAND_COLOURS, strict=True)):
        heat = tinted(dimmed, _relative(density), colour, settings["stride"] * zoom / 2)
        bands.append(captioned(heat, f"band {band}: {density.sum():.1f} heads"))
    return sheet(
        [[captioned(circles, f"{sample.count:,} heads, sized by {settings['scale']}"), second], bands]
    )


def _relative(density: np.ndarray) -> np.ndarray:
    return np.sqrt(density / max(density.max(), 1e-12))


def _segments(photo: np.ndarray, panel: np.ndarray, points_xy: np.ndarray, method: str) -> np.ndarray:
    from gtbuild.scale import segment_heads

    owner = cv2.resize(
        segment_heads(photo, points_xy, method), panel.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT
    )
    colours = np.random.default_rng(0).integers(60, 256, (len(points_xy) + 1, 3), np.uint8)
    return np.where(
        owner[..., None] < 0, panel // 2, cv2.addWeighted(panel, 0.4, colours[owner.astype(int)], 0.6, 0)
    )
