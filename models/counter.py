"""A trained network as a function from photos to density maps, for validation and prediction alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from gtbuild.density import map_shape
from gtbuild.errors import GtbuildError, blaming
from gtbuild.images import load_photo
from gtbuild.manifest import SCALE_MAPS
from gtbuild_models.checkpoint import load_checkpoint
from gtbuild_models.density_network import UNIT_AREA_PX, DensityNetwork, padded
from gtbuild_models.device import Device, pick_device
from gtbuild_models.metrics import rebin
from gtbuild_models.networks import create_network
from gtbuild_models.run_folder import only_model
from gtbuild_models.weights import restored

# Both are multiples of the coarsest stride, so all tiles pool on the whole image's grid.
TILE_PX = 1536
TILE_MARGIN_PX = 192


@dataclass(frozen=True)
class CrowdMap:
    """Heads per cell of `stride` pixels, on an image of `shape_hw`."""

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
        inside = cv2.resize(mask.astype(np.float32), self.shape_hw[::-1], interpolation=cv2.INTER_AREA)
        rows, columns = (np.arange(0, side, self.stride) for side in self.shape_hw)
        covered = np.add.reduceat(np.add.reduceat(inside, rows, axis=0), columns, axis=1)
        area = np.outer(np.diff(rows, append=self.shape_hw[0]), np.diff(columns, append=self.shape_hw[1]))
        return CrowdMap(self.cells * (covered / area).astype(np.float32), self.stride, self.shape_hw)


@dataclass(frozen=True)
class Counter:
    """`Counter.load("runs/a").predict("crowd.jpg").count`"""

    network: DensityNetwork
    device: Device
    header: dict[str, Any]

    @classmethod
    def load(cls, run: Path | str, device: str = "auto") -> "Counter":
        """Load a run folder's model, or a model file."""
        checkpoint = load_checkpoint(path := only_model(Path(run)))
        with blaming(path, "a model"):
            settings = checkpoint.header["settings"]
            if settings["kind"] != SCALE_MAPS:
                raise GtbuildError("is a multi-view model. Use it with multi-view shards, or `SceneCounter`.")
            network = restored(lambda: create_network(settings["model"]), checkpoint.groups["model"], path)
            counter = cls(
                network, pick_device(device, checkpoint.header.get("fp32", False)), checkpoint.header
            )
            counter.resizing  # noqa: B018 (a header without it is refused here, by name)
        counter.device.place(network)
        return counter

    @property
    def resizing(self) -> dict[str, Any]:
        """How the photos were resized that the network was trained on."""
        return {key: self.header["settings"]["shards"][key] for key in ("max_long_side", "short_side")}

    def predict(self, path: Path | str) -> CrowdMap:
        """Count a photo, resized as in training."""
        return self.predict_rgb(load_photo(path, **self.resizing).rgb_as_stored())

    def predict_rgb(self, rgb: np.ndarray) -> CrowdMap:
        """Count an (H, W, 3) uint8 RGB array at the size it has, in tiles if it is large."""
        if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3 or not rgb.size:
            raise GtbuildError(f"an image must be (H, W, 3) uint8 RGB, not {rgb.shape} {rgb.dtype}")
        height, width, stride = *rgb.shape[:2], self.network.stride
        cells = np.zeros(map_shape((height, width), stride), np.float32)
        covered = np.empty_like(cells)
        for (rows, own_rows), (columns, own_columns) in product(
            _tiles(height, stride), _tiles(width, stride)
        ):
            tile = self._cells(rgb[rows, columns])
            top, left = rows.start // stride, columns.start // stride
            covered[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
            cells[own_rows, own_columns] = covered[own_rows, own_columns]
        return CrowdMap(cells, stride, (height, width))

    @torch.inference_mode()
    def _cells(self, rgb: np.ndarray) -> np.ndarray:
        with self.device.autocast():
            density = self.network(self.device.images(torch.from_numpy(padded(rgb))[None])).density
        rows, columns = map_shape(rgb.shape[:2], self.network.stride)
        return density[0, 0, :rows, :columns].cpu().numpy() * (self.network.stride**2 / UNIT_AREA_PX)


def _tiles(side_px: int, stride: int) -> Iterator[tuple[slice, slice]]:
    """Along one axis: the pixels that a tile sees, and the cells that are taken from it alone."""
    step_px = TILE_PX if side_px <= TILE_PX else TILE_PX - 2 * TILE_MARGIN_PX
    for start in range(0, side_px, step_px):
        seen = slice(max(start - TILE_MARGIN_PX, 0), start + step_px + TILE_MARGIN_PX)
        yield seen, slice(start // stride, (start + step_px) // stride)
