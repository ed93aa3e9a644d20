"""The settings that decide what a single-view run learns. docs/training.md explains each."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from gtbuild_models.engine.recipe import PLAIN_ADAM, STEPS_PER_WARMUP_STEP, Schedule, within

DEFAULT_MODEL = "mbttbf-scfb"


@dataclass(frozen=True)
class SingleViewRecipe(Schedule):
    passes: float = 8.0  # Over the training pixels. It decides the run's length when `steps` is 0.
    large_crop_share: float = within(0.5, 0, 1)
    noise_std: float = within(2.0, 0, 20)
    crowd_power: float = within(0.25, 0, 1)
    band_weight: float = 0.3

    def for_pixels(self, training_pixels: int) -> "SingleViewRecipe":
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

# Networks that have a default recipe of their own. Each function is told whether the run is on a GPU.
NETWORK_RECIPES: dict[str, Callable[[bool], SingleViewRecipe]] = {}


def recipe_for(model: str, name: str, on_gpu: bool) -> SingleViewRecipe:
    """The recipe that `--recipe NAME` stands for."""
    if name == "default" and model in NETWORK_RECIPES:
        return NETWORK_RECIPES[model](on_gpu)
    return RECIPES[name]
