"""What `cli train` was asked for, whichever the model."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gtbuild.errors import GtbuildError
from gtbuild.shards.reader import Shards
from gtbuild_models import run_folder
from gtbuild_models.device import Device
from gtbuild_models.reporter import Reporter
from gtbuild_models.stopping import Limits
from gtbuild_models.team import Team


@dataclass
class Request:
    shards: Shards
    model: str
    device: Device
    workers: int
    limits: Limits
    reporter: Reporter
    team: Team

    def claim(self, folder: Path, settings: Mapping[str, Any]) -> AbstractContextManager[None]:
        return run_folder.claim(folder, settings) if self.team.leads else nullcontext()

    def check_shareable(self, **batch_sizes: int) -> None:
        for name, size in batch_sizes.items():
            if size % self.team.size:
                raise GtbuildError(
                    f"{self.team.size} processes cannot share a batch of {size} evenly. "
                    f"Set {name} to a multiple of that in a --config file."
                )
