"""The maps of frames from the shards, the newest of which are kept."""

from collections import OrderedDict

import torch

from gtbuild.shards.frames import Frame, View
from gtbuild_models.device import Device
from gtbuild_models.multiview.fusion import ViewMaps
from gtbuild_models.multiview.network import SceneNetwork
from gtbuild_models.multiview.views import camera_of, picture_of

KEPT_BYTES = 2 << 30


class FrameMaps:
    """Valid while the counter and the homography network stay fixed. Groups of one frame share views."""

    def __init__(self, network: SceneNetwork, device: Device, kept_bytes: int = KEPT_BYTES) -> None:
        self.network, self.device, self._kept_bytes = network, device, kept_bytes
        self._kept: OrderedDict[str, ViewMaps] = OrderedDict()

    def __call__(self, frame: Frame) -> list[ViewMaps]:
        return [self._maps(view) for view in frame.views]

    @torch.no_grad()
    def _maps(self, view: View) -> ViewMaps:
        maps = self._kept.get(view.name)
        if maps is None:
            maps = self._kept[view.name] = self.network.view_maps(
                picture_of(view), camera_of(view), self.device
            )
            if len(self._kept) * sum(part.nbytes for part in maps) > self._kept_bytes:
                self._kept.popitem(last=False)
        return maps
