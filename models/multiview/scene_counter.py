"""A trained multi-view run as a function from one photo per camera to the scene's count."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch

from gtbuild.errors import GtbuildError, blaming, some_of
from gtbuild.images import load_photo, open_photo, resize
from gtbuild.limits import MAX_VIEWS
from gtbuild.manifest import HOMOGRAPHIES
from gtbuild_models.checkpoint import load_checkpoint
from gtbuild_models.density_network import PAD_RGB
from gtbuild_models.device import Device, pick_device
from gtbuild_models.multiview.cameras import KnownCameras
from gtbuild_models.multiview.network import SceneCount, SceneNetwork
from gtbuild_models.multiview.views import Camera, region_cells, unknown_camera
from gtbuild_models.predict import SAME_PROPORTIONS, check_proportions
from gtbuild_models.run_folder import only_model
from gtbuild_models.weights import load_exactly

UNKNOWN = "unknown"


class Shot(NamedTuple):
    """A photo at the run's size, and the camera that it is taken to be from."""

    rgb: np.ndarray
    camera_name: str
    camera: Camera


@dataclass(frozen=True)
class SceneCounter:
    """`SceneCounter.load("runs/a").predict(["north.jpg", "south.jpg"]).count`"""

    network: SceneNetwork
    device: Device
    header: dict[str, Any]
    cameras: KnownCameras
    shape_hw: tuple[int, int]

    @classmethod
    def load(cls, run: Path | str, device: str = "auto") -> "SceneCounter":
        """Load a run folder's model, or a model file."""
        checkpoint = load_checkpoint(path := only_model(Path(run)))
        with blaming(path, "a model"):
            header, settings = checkpoint.header, checkpoint.header["settings"]
            if settings["kind"] != HOMOGRAPHIES:
                raise GtbuildError("is a single-view model. Use it with single-view shards, or as --counter.")
            if "stage" in settings:
                raise GtbuildError("is one stage of a run. Give the run's own folder.")
            recipe = settings["recipe"]
            with torch.device("meta"):  # Random weights would take longer than the real ones.
                network = SceneNetwork(settings["counter"], recipe["homography"], recipe["variant"])
            load_exactly(network.to_empty(device="cpu"), checkpoint.groups["model"], path)
            cameras = KnownCameras(header["cameras"], checkpoint.groups["cameras"])
            shape_hw, fp32 = tuple(settings["shards"]["shape_hw"]), header["fp32"]
        where = pick_device(device, fp32)
        where.place(network.eval())
        return cls(network, where, header, cameras, shape_hw)

    def predict(self, paths: Sequence[Path | str]) -> SceneCount:
        """Count the scene in these photos, one for each camera, in any order."""
        return self.count(self.shots(paths))

    @torch.no_grad()
    def count(self, shots: Sequence[Shot]) -> SceneCount:
        return self.network.count([self.network.view_maps(s.rgb, s.camera, self.device) for s in shots])

    def guesses_overlap(self, shots: Sequence[Shot]) -> bool:
        """Whether a network that remembers a rig is asked about cameras outside it."""
        remembers = self.header["settings"]["recipe"]["homography"] != "matches"
        return remembers and len(shots) > 1 and any(shot.camera_name == UNKNOWN for shot in shots)

    def shots(
        self, paths: Sequence[Path | str], names: Sequence[str] = (), masks: Sequence[np.ndarray] = ()
    ) -> list[Shot]:
        """Open photos. `names` are their cameras; `masks` are one for each, or one for unknown cameras."""
        if not 1 <= len(paths) <= MAX_VIEWS:
            raise GtbuildError(f"A scene has 1 to {MAX_VIEWS} photos, one for each camera, not {len(paths)}.")
        if len(names) not in (0, len(paths)) or len(masks) not in (0, 1, len(paths)):
            raise GtbuildError(f"Give --camera and --roi once for each of the {len(paths)} photos, in order.")
        if strangers := sorted(set(names) - {UNKNOWN, *self.cameras.names}):
            choices = some_of([UNKNOWN, *self.cameras.names], 20)
            raise GtbuildError(f"This run has no camera {strangers[0]!r}. Choose from: {choices}.")
        shots: list[Shot] = []
        for place, path in enumerate(paths):
            rgb, filled_hw = self._fitted(path)
            name = names[place] if names else self.cameras.recognise(rgb) or UNKNOWN
            if not names and name != UNKNOWN:
                self._refuse_other_moments(paths, shots, rgb, name)
            region, distance = unknown_camera(self.shape_hw) if name == UNKNOWN else self.cameras[name]
            if len(masks) == len(paths) or (masks and name == UNKNOWN):
                check_proportions(path, filled_hw, mask := masks[place % len(masks)])
                region = self._cells_of(resize(mask.astype(np.float32), filled_hw) > 0.5)
            else:
                region = region & self._cells_of(np.ones(filled_hw, bool))
            shots.append(Shot(rgb, name, Camera(region, distance)))
        if len(masks) == 1 < len(paths) and all(shot.camera_name != UNKNOWN for shot in shots):
            raise GtbuildError(
                "A single --roi is for unknown cameras, and all are known. Give one per photo."
            )
        return shots

    def _fitted(self, path: Path | str) -> tuple[np.ndarray, tuple[int, int]]:
        """The photo at the run's size, and the part that it fills: other proportions are padded."""
        photo = load_photo(path)
        factors = np.divide(self.shape_hw, photo.shape_hw)
        fitting = np.maximum(np.round(np.multiply(photo.shape_hw, factors.min())), 1).astype(int).tolist()
        alike = factors.max() / factors.min() - 1 <= SAME_PROPORTIONS
        photo.shape_hw = height, width = self.shape_hw if alike else tuple(fitting)
        # Shards hold resized photos as JPEGs. The same round trip gives the same count.
        rgb = open_photo(photo.encoded(), photo.name).rgb
        below, right = self.shape_hw[0] - height, self.shape_hw[1] - width
        return cv2.copyMakeBorder(rgb, 0, below, 0, right, cv2.BORDER_CONSTANT, value=PAD_RGB), photo.shape_hw

    def _cells_of(self, roi: np.ndarray) -> np.ndarray:
        padding = [(0, whole - own) for whole, own in zip(self.shape_hw, roi.shape, strict=True)]
        return region_cells(np.pad(roi, padding), self.shape_hw)

    @staticmethod
    def _refuse_other_moments(
        paths: Sequence[Path | str], earlier: Sequence[Shot], rgb: np.ndarray, name: str
    ) -> None:
        for path, shot in zip(paths, earlier, strict=False):
            if shot.camera_name == name and not np.array_equal(shot.rgb, rgb):
                raise GtbuildError(
                    f"{path} and {paths[len(earlier)]}: both look like camera {name}. Give the photos of "
                    "one moment, one for each camera. If these are two cameras, name each with --camera."
                )
