"""The settings that all recipes share, and how they are checked. docs/training.md explains each."""

import math
import tomllib
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

from gtbuild.errors import GtbuildError, blaming

AUTO = "auto"
RANDOM_WEIGHTS = "none"
STEPS_PER_WARMUP_STEP = 10  # A schedule is at least this many times as long as its warm-up.

# Adam at a constant rate, for the papers' recipes: no warm-up, decay, clipping or averaging.
PLAIN_ADAM: dict[str, Any] = {
    "warmup_steps": 0,
    "decay_share": 0.0,
    "max_gradient_norm": 0.0,
    "average_decay": 0.0,
}


def within[Value](default: Value, least: float, most: float = math.inf, multiple_of: int = 0) -> Value:
    """A setting that is a number in a range."""
    return field(default=default, metadata={"range": (least, most), "multiple_of": multiple_of})


def one_of(default: str, *others: str) -> str:
    """A setting that is one of a few words."""
    return field(default=default, metadata={"choices": (default, *others)})


@dataclass(frozen=True)
class BaseRecipe:
    """Each setting has the type of its default, and numbers are not negative.

    A subclass may give a setting another default. Its range stays the one that is stated here.
    """

    seed: int = 0
    # The network
    backbone: str = AUTO
    backbone_weights: str = AUTO
    frozen_blocks: int = within(2, 0, 5)
    loss: str = one_of("pyramid", "poisson", "euclidean")
    # Crops
    batch_size: int = within(8, 1)
    crop_px: int = within(128, 64, 4096, multiple_of=32)
    max_zoom: float = within(1.3, 1, 4)
    zoom_share: float = within(1.0, 0, 1)
    light_jitter: float = within(0.0, 0, 1)
    head_crop_share: float = within(0.5, 0, 1)
    # The optimizer
    backbone_lr: float = 4e-5
    head_lr: float = 7e-4
    warmup_steps: int = 100
    decay_share: float = within(0.7, 0, 1)
    max_gradient_norm: float = 1.0
    average_decay: float = within(0.998, 0, 0.99999)
    # Validation
    val_share: float = within(0.1, 0, 0.9)
    validations: int = within(4, 1)

    def __post_init__(self) -> None:
        for setting in fields(self):
            rules = BaseRecipe.__dataclass_fields__.get(setting.name, setting).metadata
            _check(setting.name, getattr(self, setting.name), type(setting.default), **rules)

    def changed(self, config: Path | None = None, **options: Any) -> Self:
        """This recipe, changed by a TOML file and then by the options that are not None."""
        recipe = self
        if config:
            with blaming(config, "TOML"):
                changes = tomllib.loads(config.read_text(encoding="utf-8-sig"))
                unknown = sorted(changes.keys() - vars(self).keys())
                if unknown:
                    names = ", ".join(vars(self))
                    raise GtbuildError(f"there is no setting {unknown[0]!r}. Choose from: {names}.")
                recipe = replace(self, **changes)
        return replace(recipe, **{name: value for name, value in options.items() if value is not None})


def _check(name: str, value: Any, kind: Any, **rules: Any) -> None:
    least, most = rules.get("range", (0, math.inf))
    if type(value) is not kind and not (kind is float and type(value) is int):
        raise GtbuildError(f"{name} must be of type {kind.__name__}, not {value!r}")
    if kind is not str and not (least <= value <= most and math.isfinite(value)):
        raise GtbuildError(f"{name} must be from {least} to {most}, not {value}")
    if rules.get("multiple_of") and value % rules["multiple_of"]:
        raise GtbuildError(f"{name} must be a multiple of {rules['multiple_of']}, not {value}")
    if "choices" in rules and value not in rules["choices"]:
        raise GtbuildError(f"{name} must be one of {', '.join(rules['choices'])}, not {value!r}")


@dataclass(frozen=True)
class Schedule(BaseRecipe):
    """A recipe with a length, as the training loop needs it."""

    steps: int = 0

    @property
    def validation_interval(self) -> int:
        return math.ceil(self.steps / self.validations)

    def lr_factor(self, step: int) -> float:
        """Rises over the warm-up, stays at 1, and falls to 0 over the last `decay_share` of the steps."""
        rising = (step + 1) / max(self.warmup_steps, 1)
        falling = (self.steps - step) / max(self.decay_share * self.steps, 1)
        return min(rising, 1.0, falling)

    def shortened(self, most_steps: float) -> Self:
        """A whole schedule, with its warm-up and its decay, of at most this many steps."""
        if most_steps >= self.steps:
            return self
        warmup_steps = min(self.warmup_steps, int(most_steps) // STEPS_PER_WARMUP_STEP)
        return replace(self, steps=int(most_steps), warmup_steps=warmup_steps)
