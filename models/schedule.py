"""Settings that check themselves, and those of them that the training loop reads."""

import math
import tomllib
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self, TypeVar

from gtbuild.errors import GtbuildError, blaming

Value = TypeVar("Value")


def within(default: Value, least: float, most: float = math.inf, step: int = 0) -> Value:
    return field(default=default, metadata={"range": (least, most), "step": step})


def one_of(default: str, *others: str) -> str:
    return field(default=default, metadata={"choices": (default, *others)})


@dataclass(frozen=True)
class Settings:
    """Each field has its default's type. Numbers are not negative."""

    def __post_init__(self) -> None:
        for setting in fields(self):
            name, value, kind = setting.name, getattr(self, setting.name), type(setting.default)
            if type(value) is not kind and (kind, type(value)) != (float, int):
                raise GtbuildError(f"{name} must be of type {kind.__name__}, not {value!r}")
            least, most = setting.metadata.get("range", (0, math.inf))
            if kind is not str and not (least <= value <= most and math.isfinite(value)):
                raise GtbuildError(f"{name} must be from {least} to {most}, not {value}")
            if (step := setting.metadata.get("step")) and value % step:
                raise GtbuildError(f"{name} must be a multiple of {step}, not {value}")
            if value not in (choices := setting.metadata.get("choices", [value])):
                raise GtbuildError(f"{name} must be one of {', '.join(choices)}, not {value!r}")

    def changed(self, config: Path | None = None, **options: Any) -> Self:
        """Changed by a TOML file, then by the options that are not None."""
        settings = self
        if config:
            with blaming(config, "TOML"):
                changes = tomllib.loads(config.read_text(encoding="utf-8-sig"))
                if unknown := sorted(changes.keys() - vars(self).keys()):
                    raise GtbuildError(
                        f"there is no setting {unknown[0]!r}. Choose from: {', '.join(vars(self))}."
                    )
                settings = replace(self, **changes)
        return replace(settings, **{key: value for key, value in options.items() if value is not None})


@dataclass(frozen=True)
class Schedule(Settings):
    steps: int = 0
    backbone_lr: float = 4e-5
    head_lr: float = 7e-4
    warmup_steps: int = 100
    decay_share: float = within(0.7, 0, 1)
    max_gradient_norm: float = 1.0
    average_decay: float = within(0.998, 0, 0.99999)
    validations: int = within(4, 1)

    def lr_factor(self, step: int) -> float:
        """Rises over the warm-up, stays at 1, and falls to 0 over the last `decay_share` of the steps."""
        rising = (step + 1) / max(self.warmup_steps, 1)
        falling = (self.steps - step) / max(self.decay_share * self.steps, 1)
        return min(rising, 1.0, falling)


# Adam at a constant rate, for the papers' recipes: no warm-up, decay, clipping or averaging.
PLAIN_ADAM: dict[str, Any] = {
    "warmup_steps": 0,
    "decay_share": 0.0,
    "max_gradient_norm": 0.0,
    "average_decay": 0.0,
}
