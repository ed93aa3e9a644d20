"""Hand-made models for the tests of `cli predict`, whose right answers are known."""

import csv

import numpy as np
import pytest
from test_training_support import NETWORKS, NoBackbone, torch

from gtbuild.manifest import SCALE_MAPS
from gtbuild_models.density_network import UNIT_AREA_PX, DensityNetwork, Prediction
from gtbuild_models.engine.checkpoint import Checkpoint, save_checkpoint

SPOT_PX = 8  # In the picture that the network sees.


class SpotFinder(DensityNetwork):
    """Takes each green square of `SPOT_PX` for a head of that size."""

    stride = 4

    def __init__(self):
        super().__init__(NoBackbone())

    def forward(self, images):
        is_green = (images[:, 1:2].float() - images[:, :1].float() > 128).float()
        share = torch.nn.functional.avg_pool2d(is_green, self.stride)
        # The square's upper left cell proposes its centre.
        logits = 10 * torch.nn.functional.avg_pool2d(torch.nn.functional.pad(share, (0, 1, 0, 1)), 2, 1) - 5
        offsets = torch.full_like(share, self.stride / 2)
        proposals = torch.cat([logits, offsets, offsets, torch.full_like(share, np.log(SPOT_PX))], dim=1)
        return Prediction(share * UNIT_AREA_PX / SPOT_PX**2, (), share, proposals)


@pytest.fixture(scope="module", autouse=True)
def spot_finder():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(NETWORKS, "spots", SpotFinder)
        yield


def save_model(path, name, max_long_side=None, short_side=None, network=None):
    """A model file of an untrained network, as if its shards had been resized so."""
    torch.manual_seed(0)
    shards = {"max_long_side": max_long_side, "short_side": short_side}
    header = {"settings": {"kind": SCALE_MAPS, "model": name, "recipe": {}, "shards": shards}}
    save_checkpoint(path, Checkpoint(header, {"model": (network or NETWORKS[name]()).state_dict()}))
    return path


def spots(points_xy, shape_hw=(96, 160), zoom=1):
    """A dark picture with a green square around each point. All is then enlarged by `zoom`."""
    rgb = np.full((*shape_hw, 3), 40, np.uint8)
    half = SPOT_PX // 2
    for x, y in points_xy:
        rgb[y - half : y + half, x - half : x + half] = (0, 255, 0)
    return rgb.repeat(zoom, axis=0).repeat(zoom, axis=1)


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
