"""Draw docs/head-sizes.jpg: one drawn crowd with fixed, neighbour and MRF sizes."""

from pathlib import Path

import numpy as np

from gtbuild import estimate_head_sizes
from gtbuild.demo.crowd import draw_crowd
from gtbuild.images import encode
from gtbuild.reports.preview.drawing import captioned, draw_circles, sheet

image, points_xy, true_sizes = draw_crowd(seed=3)
panels = []
for method, caption in (("fixed", "Fixed size"), ("knn", "Neighbour distance"), ("mrf", "gtbuild (MRF)")):
    sizes = estimate_head_sizes(image, points_xy, method)
    panel = image.copy()
    if method != "mrf":  # The rules know sizes only up to a factor, so they get their best one.
        sizes = sizes * np.median(true_sizes / sizes)
    draw_circles(panel, points_xy, sizes, (255, 255, 0))
    panels.append(captioned(panel, caption))
(Path(__file__).parents[1] / "docs/head-sizes.jpg").write_bytes(encode(sheet([panels]), quality=90))
