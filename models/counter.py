"""A trained network as a function from photos to density maps, for validation and prediction alike."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from gtbuild.errors import GtbuildError, naming
from gtbuild.images import encode, load_photo, open_photo, resize, working_shape
from gtbuild.manifest import SCALE_MAPS
from gtbuild_models.density_network import UNIT_AREA_PX, DensityNetwork
from gtbuild_models.engine.device import Device, pick_device
from gtbuild_models.engine.recipe import AUTO
from gtbuild_models.engine.run_folder import open_model
from gtbuild_models.heads import FoundHeads, pick_heads
from gtbuild_models.networks import create_network
from gtbuild_models.padding import padded
from gtbuild_models.rebinning import rebin

# Both are multiples of the coarsest stride, so all tiles pool on the whole image's grid.
TILE_PX = 1536
TILE_MARGIN_PX = 192
NO_HEADS = "this model gives counts, but no heads. Use `pretrained`, or train with --model sizenet."


@dataclass(frozen=True)
class CrowdMap:
    """`cells` is (h, w): the heads in each cell of `stride` pixels, on an image of `shape_hw`.

    `proposals` is (4, h, w), as in `Prediction`, or None from a network that finds no heads.
    """

    cells: np.ndarray
    stride: int
    shape_hw: tuple[int, int]
    proposals: np.ndarray | None = None

    @property
    def count(self) -> float:
        return float(self.cells.sum(dtype=float))

    def heads(self, shape_hw: tuple[int, int] | None = None) -> FoundHeads:
        """As many heads as were counted, in pixels of any shape, such as the photo's. By default, its own."""
        if self.proposals is None:
            raise GtbuildError(NO_HEADS)
        points_xy, sizes, scores = pick_heads(self.proposals, self.stride, self.shape_hw, round(self.count))
        zoom_xy = np.divide(shape_hw or self.shape_hw, self.shape_hw)[::-1]
        return FoundHeads(points_xy * zoom_xy, sizes * zoom_xy.mean(), scores)

    def resized(self, shape_hw: tuple[int, int]) -> np.ndarray:
        """The map with any shape, such as the photo's, and the same sum."""
        return rebin(self.cells, self.stride, self.shape_hw, shape_hw)

    def within(self, mask: np.ndarray) -> CrowdMap:
        """Keep of each cell the share that a boolean mask, stretched over the image, covers."""
        height, width = self.shape_hw
        inside = cv2.resize(mask.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA)
        tops = np.arange(0, height, self.stride)
        lefts = np.arange(0, width, self.stride)
        covered_px = np.add.reduceat(np.add.reduceat(inside, tops, axis=0), lefts, axis=1)
        area_px = np.outer(np.diff(tops, append=height), np.diff(lefts, append=width))
        covered_share = (covered_px / area_px).astype(np.float32)
        proposals = self.proposals
        if proposals is not None:
            proposals = proposals.copy()
            proposals[0, covered_share < 0.5] = -np.inf
        return replace(self, cells=self.cells * covered_share, proposals=proposals)


@dataclass(frozen=True)
class Counter:
    """`Counter.load("runs/a").predict("crowd.jpg").count`"""

    network: DensityNetwork
    device: Device
    header: dict[str, Any]

    @classmethod
    def load(
        cls, run: Path | str, device: str = AUTO, fp32: bool = False, as_trained: bool = False
    ) -> Counter:
        """Load a run folder's model, or a model file.

        `fp32` turns mixed precision off. `as_trained` leaves out what only makes torch faster.
        """
        with open_model(run, SCALE_MAPS) as model:
            settings = model.header["settings"]
            network = create_network(settings["model"], settings["recipe"].get("backbone", AUTO))
            model.load_into(network)
            _resizing(model.header)  # A header that lacks it is refused here, by the file's name.
        chosen = pick_device(device, fp32 or model.header.get("fp32", False))
        chosen.place(network)
        if not as_trained:
            chosen.speed_up_counting(network)
        return cls(network, chosen, model.header)

    @property
    def resizing(self) -> dict[str, Any]:
        """How the photos were resized that the network was trained on."""
        return _resizing(self.header)

    @property
    def finds_heads(self) -> bool:
        """Whether the network gives each head's place and size, and not only a density map."""
        return self.predict_rgb(np.zeros((1, 1, 3), np.uint8)).proposals is not None

    def predict(self, path: Path | str) -> CrowdMap:
        """Count a photo, resized as in training."""
        with naming(path):
            return self.predict_rgb(load_photo(path, **self.resizing).rgb_as_stored())

    def predict_frame(self, rgb: np.ndarray) -> CrowdMap:
        """Count an (H, W, 3) uint8 RGB array as `predict` counts a PNG file of it."""
        shape_hw = working_shape(rgb.shape[:2], **self.resizing)
        if shape_hw != rgb.shape[:2]:  # Shards keep a resized photo as a JPEG, so the network knows it so.
            rgb = open_photo(encode(resize(rgb, shape_hw)), "a frame").rgb
        return self.predict_rgb(rgb)

    def predict_rgb(self, rgb: np.ndarray) -> CrowdMap:
        """Count an (H, W, 3) uint8 RGB array at the size that it has, in tiles if it is large."""
        if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3 or not rgb.size:
            raise GtbuildError(f"an image must be (H, W, 3) uint8 RGB, not {rgb.shape} {rgb.dtype}")
        height, width = rgb.shape[:2]
        stride = self.network.stride
        rows_of_tiles = [
            [self._tile_maps(rgb, rows, columns) for columns in _tiles(width, stride)]
            for rows in _tiles(height, stride)
        ]
        maps = np.block(rows_of_tiles)  # (1, h, w), or (5, h, w) with proposals
        cells = maps[0] * (stride**2 / UNIT_AREA_PX)
        crowd = CrowdMap(cells, stride, (height, width), maps[1:] if len(maps) > 1 else None)
        check_finite(crowd.count)
        return crowd

    @torch.inference_mode()
    def _tile_maps(self, rgb: np.ndarray, rows: _TileSpan, columns: _TileSpan) -> np.ndarray:
        """The network's density and then its proposals, as (C, h, w), without the tile's margins."""
        tile = rgb[rows.pixels, columns.pixels]
        images = self.device.images(torch.from_numpy(padded(tile))[None])  # (1, 3, H, W)
        with self.device.autocast():
            prediction = self.network(images)
        maps = prediction.density
        if prediction.proposals is not None:
            maps = torch.cat([maps, prediction.proposals], dim=1)
        return maps[0].cpu().numpy()[:, rows.cells, columns.cells]


def check_finite(count: float) -> None:
    if not math.isfinite(count):
        raise GtbuildError(
            f"the count is {count}, so the model is damaged or its training failed. "
            "Copy the model again, or train it with lower learning rates or with --fp32."
        )


def _resizing(header: dict[str, Any]) -> dict[str, Any]:
    return {key: header["settings"]["shards"][key] for key in ("max_long_side", "short_side")}


@dataclass(frozen=True)
class _TileSpan:
    """A tile along one axis."""

    pixels: slice  # What it sees of the image, with its margins.
    cells: slice  # The cells of its own map that go into the whole map.


def _tiles(side_px: int, stride: int) -> Iterator[_TileSpan]:
    step_px = TILE_PX if side_px <= TILE_PX else TILE_PX - 2 * TILE_MARGIN_PX
    for start in range(0, side_px, step_px):
        margin_px = min(TILE_MARGIN_PX, start)
        kept_px = min(step_px, side_px - start)
        yield _TileSpan(
            pixels=slice(start - margin_px, start + step_px + TILE_MARGIN_PX),
            cells=slice(margin_px // stride, math.ceil((margin_px + kept_px) / stride)),
        )
