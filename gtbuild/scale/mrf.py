"""Head sizes, boxes and outlines from segments: SLIC superpixels and a watershed, fused by a graph cut.

Sindagi and Patel, "Multi-Level Bottom-Top and Top-Bottom Feature Fusion for Crowd Counting", section 3.3.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gtbuild.points import move_inside
from gtbuild.scale.colour_unary import colour_log_odds
from gtbuild.scale.edge_cue import edge_scores
from gtbuild.scale.energy import cut_segments
from gtbuild.scale.expectation import Cue, Ellipses, batches, expect_heads, score_candidates
from gtbuild.scale.fitted_cue import fitted_scores
from gtbuild.scale.fitted_unary import fitted_log_odds
from gtbuild.scale.neighbours import MIN_SIZE_PX, nearest_others
from gtbuild.scale.patches import COARSE, FINE, PatchGrid, sample_patches
from gtbuild.scale.pyramid import build_pyramid
from gtbuild.scale.refinement import Boxes, refined, second_start
from gtbuild.scale.rings import neighbour_gaps
from gtbuild.scale.segments import InstanceMap, Segments, segment_boxes
from gtbuild.scale.watershed import MIN_OWNERSHIP, ownership

NEIGHBOURS = 8
# The nearest of those neighbours, which compete with a head for pixels.
RIVALS = 5
# On smaller heads, the fitted cue is so good that the coarse cut is not worth its time.
MIN_CUT_SIZE_PX = 16
# The log odds of a pixel that the watershed gives to a rival.
BARRED_LOG_ODDS = -4.0


class MrfTerms(NamedTuple):
    """What differs between the MRF methods."""

    cue: Cue
    # (colours, ownership, grid) -> (pixels, N) log odds of being the head.
    unary: Callable[[np.ndarray, np.ndarray, PatchGrid], np.ndarray]
    # A size is the weighted geometric mean of the segment's size and the expected size.
    segment_weight: float
    # Smaller heads keep their expected size.
    min_cut_size_px: float


TERMS = {
    "mrf": MrfTerms(fitted_scores, fitted_log_odds, segment_weight=0.65, min_cut_size_px=MIN_CUT_SIZE_PX),
    "mrf-plain": MrfTerms(edge_scores, colour_log_odds, segment_weight=0.5, min_cut_size_px=0),
}


class HeadSegmenter:
    """The heads of one uint8 RGB photo, with at least one click.

    Inside, heads are the distinct clicks in sorted order. So two clicks on one spot share a segment,
    and the order of the labels changes nothing.
    """

    def __init__(self, image_rgb: np.ndarray, points_xy: np.ndarray, method: str) -> None:
        self.terms = TERMS[method]
        self.pyramid = build_pyramid(image_rgb)
        inside_xy = move_inside(points_xy, self.pyramid.shape_hw).astype(np.float64)
        # numpy sorts complex numbers by both parts, and far sooner than it sorts rows.
        sort_keys = inside_xy[:, 1] + 1j * inside_xy[:, 0]
        _, self.first_rows, self.head_of_row = np.unique(sort_keys, return_index=True, return_inverse=True)
        self.points_xy = inside_xy[self.first_rows]
        distances_px, self.neighbours = nearest_others(self.points_xy, NEIGHBOURS)
        scores = score_candidates(self.terms.cue, self.pyramid, self.points_xy, neighbour_gaps(distances_px))
        self.expected = expect_heads(scores, self.points_xy, self.neighbours)

    def sizes(self) -> np.ndarray:
        """(N,) sizes in pixels, from the coarse cut."""
        sizes_px = self.expected.sizes_px.copy()
        large_heads = np.flatnonzero(sizes_px >= self.terms.min_cut_size_px)
        for segments in self.segments(self.expected, large_heads, COARSE):
            segment_sizes = Boxes.from_corners(segment_boxes(segments)).sizes_px
            sizes_px[segments.heads] *= (segment_sizes / segments.sizes_px) ** self.terms.segment_weight
        return np.maximum(sizes_px, MIN_SIZE_PX)[self.head_of_row]

    def boxes(self, instance_map: InstanceMap | None = None) -> np.ndarray:
        """(N, 4) corners, from two fine cuts. The second is also painted into `instance_map`, if given."""
        all_heads = np.arange(len(self.points_xy))
        first_corners = np.vstack(list(map(segment_boxes, self.segments(self.expected, all_heads, FINE))))
        first = Boxes.from_corners(first_corners)
        photo_log_aspect = first.log_aspects.mean()
        boxes = np.empty_like(first_corners)
        for segments in self.segments(second_start(self.expected, first, self.points_xy), all_heads, FINE):
            heads = segments.heads
            both = Boxes.from_corners((first_corners[heads] + segment_boxes(segments)) / 2)
            corners = refined(both, self.points_xy[heads], photo_log_aspect).corners()
            boxes[heads] = self._around_clicks(corners, self.points_xy[heads])
            if instance_map is not None:
                instance_map.paint(segments, boxes[heads], self.first_rows[heads])
        if instance_map is not None:
            instance_map.mark_clicks(self.points_xy, self.first_rows)
        return boxes[self.head_of_row]

    def segments(self, start: Ellipses, heads: np.ndarray, grid: PatchGrid) -> Iterator[Segments]:
        """Cut out the heads with these (n,) indices, one batch at a time. `start` holds all heads."""
        for batch in batches(heads, grid.heads_per_batch):
            colours, owned = self.patches(start, batch, grid.offsets_xy)
            allowed = owned > MIN_OWNERSHIP
            log_odds = self.terms.unary(colours, owned, grid)
            log_odds = np.where(allowed, log_odds, np.minimum(log_odds, BARRED_LOG_ODDS))
            masks = cut_segments(colours, log_odds, grid) & allowed
            yield Segments(grid, batch, start.centres_xy[batch], start.sizes_px[batch], masks, log_odds)

    def patches(
        self, start: Ellipses, heads: np.ndarray, offsets_xy: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the heads' (pixels, 3, n) colours and (pixels, n) watershed ownership."""
        centres_xy, sizes_px = start
        own = (centres_xy[heads], sizes_px[heads])
        rivals = self.neighbours[heads, :RIVALS]
        colours = sample_patches(self.pyramid, *own, offsets_xy)
        owned = ownership(*own, centres_xy[rivals], sizes_px[rivals], offsets_xy, self.pyramid.shape_hw)
        return colours, owned

    def _around_clicks(self, boxes: np.ndarray, points_xy: np.ndarray) -> np.ndarray:
        """Clip boxes to the photo, and widen any that misses the pixel of its click."""
        clicked_xy = np.floor(points_xy)
        top_left = np.clip(boxes[:, :2], 0, clicked_xy)
        bottom_right = np.clip(boxes[:, 2:], clicked_xy + 1, self.pyramid.shape_hw[::-1])
        return np.hstack([top_left, bottom_right])
