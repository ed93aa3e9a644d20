"""Pretrained weights: from the hub by name or from a file, loaded whole or not at all."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

from gtbuild.errors import GtbuildError, some_of

Network = TypeVar("Network", bound=nn.Module)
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
        return Path(hf_hub_download(name, "model.safetensors"))
    except Exception as error:  # The hub's errors differ between its versions and HTTP clients.
        raise GtbuildError(
            f"{name}: downloading the backbone weights failed ({type(error).__name__}). "
            f"Without network, fetch https://huggingface.co/{name}/resolve/main/model.safetensors "
            "elsewhere and pass the file as --backbone-weights (for a homography network: the setting "
            "homography_weights)."
        ) from error


def restored(build: Callable[[], Network], weights: Mapping[str, Tensor], source: object) -> Network:
    with torch.device("meta"):  # Random weights would take longer than the real ones.
        network = build()
    load_exactly(network.to_empty(device="cpu"), weights, source)
    return network.eval()


def load_exactly(module: nn.Module, weights: Mapping[str, Tensor], source: object) -> None:
    """Load `weights`, or refuse before touching the module if any key or shape differs."""
    own = module.state_dict()
    faults = {
        "missing": own.keys() - weights.keys(),
        "unexpected": weights.keys() - own.keys(),
        "wrong shape": {k for k in own.keys() & weights.keys() if own[k].shape != weights[k].shape},
    }
    found = [f"{fault}: {some_of(sorted(keys))}" for fault, keys in faults.items() if keys]
    if found:
        raise GtbuildError(
            f"{source}: the weights do not fit this network ({'; '.join(found)}). "
            "Give weights that were saved from the same architecture."
        )
    module.load_state_dict(weights)
