"""An existing run's single-view counter, taken as it is."""

import math
from collections.abc import Set
from dataclasses import dataclass
from pathlib import Path

import xxhash
from safetensors.torch import save
from torch import Tensor

from gtbuild.errors import GtbuildError, blaming
from gtbuild.manifest import SCALE_MAPS
from gtbuild_models.checkpoint import load_checkpoint
from gtbuild_models.run_folder import only_model


@dataclass(frozen=True)
class FrozenCounter:
    path: Path
    name: str
    weights: dict[str, Tensor]
    # From a multi-view run: the fingerprints of its frames, and how far its counter's near views may lead.
    trained_on: Set[str] = frozenset()
    validated_on: Set[str] = frozenset()
    nearness_power: float = math.inf

    @classmethod
    def load(cls, run: Path) -> "FrozenCounter":
        checkpoint = load_checkpoint(path := only_model(run))
        with blaming(path, "a model"):
            header, settings, weights = (
                checkpoint.header,
                checkpoint.header["settings"],
                checkpoint.groups["model"],
            )
            if settings["kind"] == SCALE_MAPS:
                return cls(path, settings["model"], weights)
            if "stage" in settings:
                raise GtbuildError("is one stage of a run. Give --counter the run's own folder.")
            own = {
                key.removeprefix("counter."): v for key, v in weights.items() if key.startswith("counter.")
            }
            trained = {*header["samples"]["train"].values(), *header["seen_by_counter"]}
            validated = set(header["samples"]["val"].values())
            return cls(
                path, settings["counter"], own, trained, validated, settings["recipe"]["nearness_power"]
            )

    @property
    def digest(self) -> str:
        return xxhash.xxh3_64_hexdigest(save(self.weights))
