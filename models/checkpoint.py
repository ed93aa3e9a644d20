"""The checkpoint format: one safetensors file of named tensor groups, with a JSON header.

A tensor's key is `group/name`. Readers ignore groups and header entries that they do not know, so
both may be added freely; `VERSION` rises only when an old reader would misread a new file.
"""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from gtbuild.errors import GtbuildError
from gtbuild.files import write_atomically

HEADER_KEY = "gtbuild_checkpoint"
VERSION = 1


@dataclass
class Checkpoint:
    header: dict[str, Any]
    groups: dict[str, dict[str, Tensor]]


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    tensors = {
        f"{group}/{name}": tensor.detach().cpu().contiguous()
        for group, members in checkpoint.groups.items()
        for name, tensor in members.items()
    }
    header = json.dumps({**checkpoint.header, "version": VERSION})
    write_atomically(path, save(tensors, {HEADER_KEY: header}))


def load_checkpoint(path: Path, header_only: bool = False) -> Checkpoint:
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[HEADER_KEY])
            version = int(header["version"])
            for key in [] if header_only else file.keys():
                group, _, name = key.partition("/")
                groups[group][name] = file.get_tensor(key)
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise GtbuildError(
            f"{path}: damaged, or not a checkpoint of `cli train` (pickled files are never opened). "
            "Give a run folder or its model.safetensors."
        ) from error
    if version > VERSION:
        raise GtbuildError(
            f"{path}: has format version {version}, and this gtbuild reads {VERSION}. Upgrade it."
        )
    return Checkpoint(header, groups)
