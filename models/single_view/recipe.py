"""The settings that decide what a single-view run learns. docs/training.md explains each."""

from dataclasses import dataclass, replace
from typing import Any

from gtbuild_models.engine.recipe import PLAIN_ADAM, STEPS_PER_WARMUP_STEP, Schedule, within

DEFAULT_MODEL = "mbttbf-scfb"


@dataclass(frozen=True)
class SingleViewRecipe(Schedule):
    passes: float = 8.0  # Over the training pixels. It decides the run's length when `steps` is 0.
    large_crop_share: float = within(0.5, 0, 1)
    noise_std: float = within(2.0, 0, 20)
    crowd_power: float = within(0.25, 0, 1)
    grey_share: float = within(0.0, 0, 1)
    sparse_power: float = within(0.0, 0, 1)
    band_weight: float = 0.3
    point_weight: float = 0.25
    size_weight: float = 0.2

    def for_pixels(self, training_pixels: int) -> SingleViewRecipe:
        """Settle the number of steps for a training set of this size."""
        needed = round(self.passes * training_pixels / (self.batch_size * self.crop_px**2))
        return replace(self, steps=self.steps or max(needed, STEPS_PER_WARMUP_STEP * self.warmup_steps, 1))


RECIPES = {
    "default": SingleViewRecipe(),
    # The paper gives the optimiser, its rate, the loss, flips and noise. The rest is left plain.
    "paper": SingleViewRecipe(
        frozen_blocks=0,
        batch_size=4,
        crop_px=256,
        large_crop_share=0.0,
        max_zoom=1.0,
        head_crop_share=0.0,
        crowd_power=0.0,
        loss="euclidean",
        band_weight=20.0,  # The plain sum of the twenty branches' losses.
        passes=200.0,
        backbone_lr=5e-5,
        head_lr=5e-5,
        validations=100,
        **PLAIN_ADAM,
    ),
}

_SIZENET = SingleViewRecipe(
    frozen_blocks=1,
    max_zoom=1.4,
    zoom_share=0.75,
    light_jitter=0.2,
    grey_share=0.1,
    backbone_lr=2e-4,
    head_lr=1e-3,
    passes=16.0,
)
# The networks whose default recipe is their own.
NETWORK_RECIPES = {
    "sizenet": _SIZENET,
    "sizenet-small": replace(_SIZENET, frozen_blocks=0, backbone_lr=3e-4),
}
# A GPU has the time for a full-length run of those networks.
_ON_GPU: dict[str, Any] = {
    "frozen_blocks": 0,
    "batch_size": 16,
    "crop_px": 256,
    "large_crop_share": 0.25,
    "passes": 100.0,
}
# A trained model needs gentler steps, and has no use for the small crops that speed up a fresh start.
_FINE_TUNING: dict[str, Any] = {
    "batch_size": 4,
    "crop_px": 256,
    "large_crop_share": 0.0,
    "warmup_steps": 50,
    "validations": 1,  # A few validation photos would choose among checkpoints by luck.
    "passes": 4.0,
}
_FINE_TUNING_LR_SHARE = 0.3


def recipe_for(model: str, name: str, on_gpu: bool, fine_tuning: bool = False) -> SingleViewRecipe:
    """The recipe that `--recipe NAME` stands for."""
    if name != "default":
        return RECIPES[name]
    recipe = NETWORK_RECIPES.get(model, RECIPES[name])
    if fine_tuning:
        rates = {rate: _FINE_TUNING_LR_SHARE * getattr(recipe, rate) for rate in ("backbone_lr", "head_lr")}
        return replace(recipe, **_FINE_TUNING, **rates)
    if on_gpu and model in NETWORK_RECIPES:
        return replace(recipe, **_ON_GPU)
    return recipe
