"""A trained multi-view run as a function from one photo per camera to the scene's count."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gtbuild.errors import GtbuildError, blaming
from gtbuild.manifest import HOMOGRAPHIES
from gtbuild_models.checkpoint import load_checkpoint
from gtbuild_models.device import Device, pick_device
from gtbuild_models.multiview.cameras import KnownCameras
from gtbuild_models.multiview.network import SceneCount, SceneNetwork
from gtbuild_models.multiview.recipe import SceneRecipe
from gtbuild_models.multiview.shots import UNKNOWN, Shot, open_shots
from gtbuild_models.run_folder import only_model
from gtbuild_models.weights import restored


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
            shaping = {name: settings["recipe"][name] for name in ("homography", "variant", "nearness_power")}
            parts = settings["counter"], SceneRecipe(**shaping)
            network = restored(lambda: SceneNetwork(*parts), checkpoint.groups["model"], path)
            cameras = KnownCameras(header["cameras"], checkpoint.groups["cameras"])
            shape_hw, fp32 = tuple(settings["shards"]["shape_hw"]), header["fp32"]
        where = pick_device(device, fp32)
        where.place(network)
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
        return open_shots(paths, self.cameras, self.shape_hw, names, masks)
