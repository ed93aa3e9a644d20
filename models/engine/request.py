"""What `cli train` was asked for, whichever the model."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from gtbuild.errors import GtbuildError
from gtbuild.shards.reader import Shards
from gtbuild_models.engine import run_folder
from gtbuild_models.engine.device import Device, keep_freed_memory
from gtbuild_models.engine.limits import Limits
from gtbuild_models.engine.processes import Processes
from gtbuild_models.engine.reporting import Reporter


@dataclass
class TrainingRequest:
    shards: Shards
    model: str
    device: Device
    workers: int
    limits: Limits
    reporter: Reporter
    processes: Processes

    def set_up(self, seed: int, **batch_sizes: int) -> None:
        """Check that the processes can share these batches, and prepare torch for a run."""
        for name, size in batch_sizes.items():
            if size % self.processes.world_size:
                raise GtbuildError(
                    f"{self.processes.world_size} processes cannot share a batch of {size} evenly. "
                    f"Set {name} to a multiple of that in a --config file."
                )
        torch.manual_seed(seed)
        torch.backends.cudnn.benchmark = True  # Crops have few shapes, so finding the best kernels pays.
        keep_freed_memory()

    def claim(self, folder: Path, settings: Mapping[str, Any]) -> AbstractContextManager[None]:
        return run_folder.claim(folder, settings) if self.processes.is_rank_zero else nullcontext()
