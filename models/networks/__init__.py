"""The one table of counting networks. A new network is one file in this folder, and one line here."""

from collections.abc import Callable
from functools import partial

from gtbuild.errors import GtbuildError
from gtbuild_models.density_network import DensityNetwork
from gtbuild_models.engine.recipe import AUTO
from gtbuild_models.networks.cltr import Cltr
from gtbuild_models.networks.csrnet import CsrNet
from gtbuild_models.networks.dm_count import DmCount
from gtbuild_models.networks.light_counter import LightCounter
from gtbuild_models.networks.mbttbf import BOTTOM_TOP, TOP_BOTTOM, Baseline, Concatenated, Mbttbf, MultiScale
from gtbuild_models.networks.mbttbf_blocks import ConcatBlock, Scfb
from gtbuild_models.networks.sizenet import CONVNEXT_ATTO, SizeNet

# Each is called without arguments, or with `backbone=` and the name of a timm model.
NETWORKS: dict[str, Callable[..., DensityNetwork]] = {
    "sizenet": SizeNet,
    "sizenet-small": partial(SizeNet, backbone=CONVNEXT_ATTO, strides=(4, 8, 16, 32), channels=48),
    "baseline": Baseline,
    "fuse-a": MultiScale,
    "fuse-c": Concatenated,
    "bt": partial(Mbttbf, ConcatBlock, paths=[BOTTOM_TOP], depth=1),
    "tb": partial(Mbttbf, ConcatBlock, paths=[TOP_BOTTOM], depth=1),
    "bttb": partial(Mbttbf, ConcatBlock, depth=1),
    "mbttb": partial(Mbttbf, ConcatBlock),
    "mbttbf-scfb-ns": partial(Mbttbf, partial(Scfb, supervised=False)),
    "mbttbf-scfb": partial(Mbttbf, partial(Scfb, supervised=True)),
    "csrnet": CsrNet,
    # The other single-view counters of WSCF-MVCC.
    "resnet18": LightCounter,
    "vgg7": partial(CsrNet, stride=4),
    "dm-count": DmCount,
    "cltr": Cltr,
}


def create_network(name: str, backbone: str = AUTO) -> DensityNetwork:
    """A network with random weights, on its usual backbone or on the timm model of this name."""
    if name not in NETWORKS:
        raise GtbuildError(f"There is no model {name!r}. Choose from: {', '.join(NETWORKS)}.")
    return NETWORKS[name]() if backbone == AUTO else NETWORKS[name](backbone=backbone)
