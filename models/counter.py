"""A trained network as a function from photos to density maps, for validation and prediction alike."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from gtbuild.density import map_shape
from gtbuild.errors import GtbuildError, naming
from gtbuild.images import load_photo
from gtbuild.manifest import SCALE_MAPS
from gtbuild_models.data.crops import padded
from gtbuild_models.density_network import UNIT_AREA_PX, DensityNetwork
from gtbuild_models.engine.device import Device, pick_device
from gtbuild_models.engine.recipe import AUTO
from gtbuild_models.engine.run_folder import open_model
from gtbuild_models.metrics import rebin
from gtbuild_models.networks import create_network

# Both are multiples of the coarsest stride, so all tiles pool on the whole image's grid.
TILE_PX = 1536
TILE_MARGIN_PX = 192


@dataclass(frozen=True)
class CrowdMap:
    """`cells` is (h, w): the heads in each cell of `stride` pixels, on an image of `shape_hw`."""

    cells: np.ndarray
    stride: int
    shape_hw: tuple[int, int]

    @property
    def count(self) -> float:
        return float(self.cells.sum(dtype=float))

    def resized(self, shape_hw: tuple[int, int]) -> np.ndarray:
        """The map with any shape, such as the photo's, and the same sum."""
        return rebin(self.cells, self.stride, self.shape_hw, shape_hw)

    def within(self, mask: np.ndarray) -> "CrowdMap":
        """Keep of each cell the share that a boolean mask, stretched over the image, covers."""
        height, width = self.shape_hw
        inside = cv2.resize(mask.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA)
        tops = np.arange(0, height, self.stride)
        lefts = np.arange(0, width, self.stride)
        covered_px = np.add.reduceat(np.add.reduceat(inside, tops, axis=0), lefts, axis=1)
        area_px = np.outer(np.diff(tops, append=height), np.diff(lefts, append=width))
        return CrowdMap(self.cells * (covered_px / area_px).astype(np.float32), self.stride, self.shape_hw)


@dataclass(frozen=True)
class Counter:
    """`Counter.load("runs/a").predict("crowd.jpg").count`"""

    network: DensityNetwork
    device: Device
    header: dict[str, Any]

    @classmethod
    def load(cls, run: Path | str, device: str = AUTO) -> "Counter":
        """Load a run folder's model, or a model file."""
        with open_model(run, SCALE_MAPS) as model:
            settings = model.header["settings"]
            network = create_network(settings["model"], settings["recipe"].get("backbone", AUTO))
            model.load_into(network)
            _resizing(model.header)  # A header that lacks it is refused here, by the file's name.
        chosen = pick_device(device, model.header.get("fp32", False))
        chosen.place(network)
        return cls(network, chosen, model.header)

    @property
    def resizing(self) -> dict[str, Any]:
        """How the photos were resized that the network was trained on."""
        return _resizing(self.header)

    def predict(self, path: Path | str) -> CrowdMap:
        """Count a photo, resized as in training."""
        with naming(path):
            return self.predict_rgb(load_photo(path, **self.resizing).rgb_as_stored())

    def predict_rgb(self, rgb: np.ndarray) -> CrowdMap:
        """Count an (H, W, 3) uint8 RGB array at the size that it has, in tiles if it is large."""
        if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3 or not rgb.size:
            raise GtbuildError(f"an image must be (H, W, 3) uint8 RGB, not {rgb.shape} {rgb.dtype}")
        height, width = rgb.shape[:2]
        stride = self.network.stride
        crowd = CrowdMap(np.zeros(map_shape((height, width), stride), np.float32), stride, (height, width))
        for rows, columns in product(_tiles(height, stride), _tiles(width, stride)):
            tile = self._tile_cells(rgb[rows.pixels, columns.pixels])
            crowd.cells[rows.map_cells, columns.map_cells] = tile[rows.tile_cells, columns.tile_cells]
        check_finite(crowd.count)
        return crowd

    @torch.inference_mode()
    def _tile_cells(self, rgb: np.ndarray) -> np.ndarray:
        images = self.device.images(torch.from_numpy(padded(rgb))[None])  # (1, 3, H, W)
        with self.device.autocast():
            density = self.network(images).density
        rows, columns = map_shape(rgb.shape[:2], self.network.stride)
        return density[0, 0, :rows, :columns].cpu().numpy() * (self.network.stride**2 / UNIT_AREA_PX)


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
    map_cells: slice  # The cells of the whole map that come from this tile.
    tile_cells: slice  # The same cells, in the tile's own map.


def _tiles(side_px: int, stride: int) -> Iterator[_TileSpan]:
    step_px = TILE_PX if side_px <= TILE_PX else TILE_PX - 2 * TILE_MARGIN_PX
    for start in range(0, side_px, step_px):
        margin_px = min(TILE_MARGIN_PX, start)
        yield _TileSpan(
            pixels=slice(start - margin_px, start + step_px + TILE_MARGIN_PX),
            map_cells=slice(start // stride, (start + step_px) // stride),
            tile_cells=slice(margin_px // stride, (margin_px + step_px) // stride),
        )
