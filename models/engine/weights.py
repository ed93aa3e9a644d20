"""Pretrained weights: from the hub by name or from a file, loaded whole or not at all."""

from collections.abc import Mapping
from pathlib import Path

import huggingface_hub
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from gtbuild.errors import GtbuildError, some_of

FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")


def fetch_weights(source: str) -> dict[str, Tensor]:
    """Read the tensors of a local file, or of a hub model such as `timm/vgg16.tv_in1k`."""
    path = Path(source).expanduser()
    if path.suffix not in FILE_SUFFIXES and not path.is_file():
        path = _download(source)
    if not path.is_file():
        raise GtbuildError(f"{path}: no such weights file. Check --backbone-weights.")
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:  # Unpickling raises nearly every type on a damaged file.
        raise GtbuildError(
            f"{path}: damaged, or holds more than tensors (pickled code is never run). "
            "Give a .safetensors file or a plain state dict."
        ) from error


def _download(name: str) -> Path:
    try:
        return Path(huggingface_hub.hf_hub_download(name, "model.safetensors"))
    except Exception as error:  # The hub's errors differ between its versions and HTTP clients.
        raise GtbuildError(
            f"{name}: downloading the backbone weights failed ({type(error).__name__}). "
            f"Without network, fetch https://huggingface.co/{name}/resolve/main/model.safetensors "
            "elsewhere and pass the file as --backbone-weights (for a homography network: the setting "
            "homography_weights)."
        ) from error


def under_prefix(weights: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """The weights of one part of a network, under the keys that the part itself gives them."""
    return {key.removeprefix(prefix): weights[key] for key in weights if key.startswith(prefix)}


def load_exactly(module: nn.Module, weights: Mapping[str, Tensor], source: object) -> None:
    """Load `weights`, or refuse before touching the module if any key or shape differs."""
    own = module.state_dict()
    faults = {
        # Older weights files lack the batch norms' step counters, which nothing reads.
        "missing": {key for key in own.keys() - weights.keys() if not key.endswith("num_batches_tracked")},
        "unexpected": weights.keys() - own.keys(),
        "wrong shape": {key for key in own.keys() & weights.keys() if own[key].shape != weights[key].shape},
    }
    found = [f"{fault}: {some_of(sorted(keys))}" for fault, keys in faults.items() if keys]
    if found:
        raise GtbuildError(
            f"{source}: the weights do not fit this network ({'; '.join(found)}). "
            "Give weights that were saved from the same architecture."
        )
    module.load_state_dict(weights, strict=False)
