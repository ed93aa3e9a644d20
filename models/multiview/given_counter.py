"""An existing run's single-view counter, to take as it is (`--counter`) or to fine-tune (`--init`)."""

import math
from collections.abc import Sequence, Set
from dataclasses import dataclass
from pathlib import Path

import xxhash
from safetensors.torch import save
from torch import Tensor

from gtbuild.manifest import SCALE_MAPS
from gtbuild_models.data.leaks import learned_photos
from gtbuild_models.engine.checkpoint import load_checkpoint
from gtbuild_models.engine.recipe import AUTO
from gtbuild_models.engine.run_folder import open_model
from gtbuild_models.engine.weights import under_prefix


@dataclass(frozen=True)
class GivenCounter:
    path: Path
    frozen: bool
    prefix: str  # Of the counter's keys among the model's.
    name: str
    backbone: str
    photos: Sequence[Sequence[str | None]]  # The fingerprint, hash and sequence of each that it learned.
    # From a multi-view run: the fingerprints of its frames, and how far its counter's near views may lead.
    trained_on: Set[str] = frozenset()
    validated_on: Set[str] = frozenset()
    nearness_power: float = math.inf

    @classmethod
    def load(cls, run: Path, frozen: bool) -> GivenCounter:
        with open_model(run) as (path, header, _groups):
            settings = header["settings"]
            if settings["kind"] == SCALE_MAPS:
                photos = [(fingerprint.hex(), *rest) for fingerprint, *rest in learned_photos(header, "test")]
                backbone = settings["recipe"].get("backbone", AUTO)
                return cls(path, frozen, "", settings["model"], backbone, photos)
            return cls(
                path,
                frozen,
                "counter.",
                settings["counter"],
                settings.get("counter_backbone", AUTO),
                header.get("photos_of_counter", []),
                trained_on={*header["samples"]["train"].values(), *header["seen_by_counter"]},
                validated_on=set(header["samples"]["val"].values()),
                nearness_power=settings["recipe"]["nearness_power"],
            )

    def weights(self, migrate: bool = True) -> dict[str, Tensor]:
        model = load_checkpoint(self.path, migrate=migrate).groups["model"]
        return under_prefix(model, self.prefix)

    def digest(self) -> str:
        """Of the weights under their stored names, so that it stays the same when those are migrated."""
        return xxhash.xxh3_64_hexdigest(save(self.weights(migrate=False)))
