"""The settings that decide what a single-view run learns. docs/training.md explains each."""

import math
from dataclasses import dataclass, replace

from gtbuild_models.schedule import PLAIN_ADAM, Schedule, one_of, within


@dataclass(frozen=True)
class Recipe(Schedule):
    seed: int = 0
    backbone_weights: str = "timm/vgg16.tv_in1k"
    frozen_blocks: int = within(2, 0, 5)
    batch_size: int = within(8, 1)
    crop_px: int = within(128, 64, 4096, step=32)
    large_crop_share: float = within(0.5, 0, 1)
    max_zoom: float = within(1.3, 1, 4)
    noise_std: float = within(2.0, 0, 20)
    head_crop_share: float = within(0.5, 0, 1)
    crowd_power: float = within(0.25, 0, 1)
    loss: str = one_of("pyramid", "euclidean")
    band_weight: float = 0.3
    passes: float = 8.0  # Over the training pixels. It decides the run's length when `steps` is 0.
    val_share: float = within(0.1, 0, 0.9)

    def for_pixels(self, training_pixels: int) -> "Recipe":
        """Settle the number of steps for a training set of this size."""
        needed = self.passes * training_pixels / (self.batch_size * self.crop_px**2)
        return replace(self, steps=self.steps or max(round(needed), 10 * self.warmup_steps, 1))

    def batch_shape(self, step: int) -> tuple[int, int]:
        """The number of crops and their side. Late steps take a quarter as many, of twice the side.

        Many small crops learn fastest. But every coarse cell of a small crop sees its border, and a
        network that has seen nothing else counts too many on whole photos.
        """
        if self.large_crop_share and step >= (1 - self.large_crop_share) * self.steps:
            return math.ceil(self.batch_size / 4), 2 * self.crop_px
        return self.batch_size, self.crop_px


RECIPES = {
    "default": Recipe(),
    # The paper gives the optimiser, its rate, the loss, flips and noise. The rest is left plain.
    "paper": Recipe(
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
