"""The checkpoint format: one safetensors file of named tensor groups, with a JSON header.

A tensor's key is `group/name`. Readers ignore groups and header entries that they do not know, so
both may be added freely. `VERSION` rises only when an old reader would misread a new file.
"""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from gtbuild.errors import GtbuildError
from gtbuild.files import write_atomically

HEADER_KEY = "gtbuild_checkpoint"
VERSION = 2
# Version 1 had a VGG and a ResNet of its own. These give its keys the names that they have on timm.
_VERSION_1_RENAMES = {
    r"\bbackbone\.features\.(\d+)\.": r"backbone.timm_model.features_\1.",
    r"\bbackbone(?:\.resnet)?\.(conv1|layer\d)\.": r"backbone.timm_model.\1.",
}


class Checkpoint(NamedTuple):
    header: dict[str, Any]
    groups: dict[str, dict[str, Tensor]]


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    tensors = {
        f"{group}/{name}": tensor.detach().cpu().contiguous()
        for group, members in checkpoint.groups.items()
        for name, tensor in members.items()
    }
    header = checkpoint.header | {"version": VERSION}
    header["checksum"] = _checksum(header, tensors)
    write_atomically(path, save(tensors, {HEADER_KEY: json.dumps(header)}))


def load_checkpoint(path: Path, header_only: bool = False, migrate: bool = True) -> Checkpoint:
    """Read a checkpoint of any version, and test its checksum. `migrate` gives old keys today's names."""
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[HEADER_KEY])
            version = int(header["version"])
            keys = [] if header_only else file.keys()
            # Clones, since Windows cannot replace a file while tensors still map it.
            tensors = {key: file.get_tensor(key).clone() for key in keys}
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise GtbuildError(
            f"{path}: damaged, or not a checkpoint of `cli train` (pickled files are never opened). "
            "Give a run folder or its model.safetensors."
        ) from error
    if version > VERSION:
        raise GtbuildError(
            f"{path}: has format version {version}, and this gtbuild reads {VERSION}. Upgrade it."
        )
    if version != 1 and not header_only and header.get("checksum") != _checksum(header, tensors):
        raise GtbuildError(f"{path}: is damaged, for it does not match its checksum. Copy it again.")
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        group, _, name = key.partition("/")
        groups[group][migrate_key(name) if version == 1 and migrate else name] = tensor
    return Checkpoint(header, groups)


def migrate_key(name: str) -> str:
    """A weight's name in version 1, as it is today."""
    for old, new in _VERSION_1_RENAMES.items():
        name = re.sub(old, new, name)
    return name


def _checksum(header: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> str:
    checksum = xxhash.xxh3_128(json.dumps({**header, "checksum": None}).encode())
    for key, tensor in sorted(tensors.items()):
        checksum.update(f"{key} {tensor.dtype} {list(tensor.shape)}".encode())
        checksum.update(tensor.flatten().view(torch.uint8).numpy().data)
    return checksum.hexdigest()
