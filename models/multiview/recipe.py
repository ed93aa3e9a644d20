"""The settings that decide what a multi-view run learns. docs/wscf-mvcc.md explains each."""

from dataclasses import dataclass, fields, replace
from typing import Any

from gtbuild.errors import GtbuildError
from gtbuild_models.engine.recipe import AUTO, PLAIN_ADAM, BaseRecipe, Schedule, one_of, within

FULL = "wscf-mvcc"
WEAK = "wscf-mvcc-s"
DEFAULT_COUNTER = "resnet18"
STAGES = ("homography", "counter", "fusion")  # The joint stage is optional.


@dataclass(frozen=True)
class MultiViewRecipe(BaseRecipe):
    # Shared settings that have other defaults here
    backbone: str = DEFAULT_COUNTER
    frozen_blocks: int = 1
    batch_size: int = 4
    crop_px: int = 192
    max_zoom: float = 1.2
    zoom_share: float = 0.5  # A counter that has seen only resampled, blurred pictures counts too many.
    light_jitter: float = 0.1
    head_crop_share: float = 0.7
    backbone_lr: float = 2e-4
    head_lr: float = 1e-3
    warmup_steps: int = 50
    average_decay: float = 0.99
    # The single-view counter
    counter_steps: int = within(3000, 1)
    counter_lr_factor: float = 1.0
    rank_weight: float = 10.0
    shared_error_weight: float = 0.1
    # The homography network
    homography: str = one_of(AUTO, "rays", "matches", "entries")
    homography_weights: str = AUTO
    homography_steps: int = within(1000, 1)
    # Matching, confidence and fusion
    variant: str = one_of("base+dist+seg", "base+dist", "base")
    negatives: bool = True
    nearness_power: float = within(1.0, 0, 4)
    fusion_steps: int = within(600, 1)
    fusion_validations: int = within(1, 1)
    frames_per_step: int = within(2, 1)
    # Equation 6
    counter_weight: float = 1.0
    matching_weight: float = 0.1
    homography_weight: float = 1.0
    joint_steps: int = 0
    joint_lr_factor: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.joint_steps and (self.counter_weight, self.homography_weight) != (1, 1):
            raise GtbuildError("counter_weight and homography_weight act only with joint_steps; set that too")

    def schedule(self, stage: str) -> Schedule:
        """A stage's own setting, where there is one, is named after it: `fusion_steps`, for example."""
        shared = {setting.name: getattr(self, setting.name) for setting in fields(BaseRecipe)}
        lr_factor = getattr(self, f"{stage}_lr_factor", 1.0)
        return replace(
            Schedule(**shared),
            steps=getattr(self, f"{stage}_steps"),
            validations=getattr(self, f"{stage}_validations", self.validations),
            backbone_lr=lr_factor * self.backbone_lr,
            head_lr=lr_factor * self.head_lr,
        )


# The paper gives the networks, the losses, the stages and the rate. The rest is left plain.
_PAPER = MultiViewRecipe(
    backbone="vgg7",
    frozen_blocks=0,
    counter_steps=30_000,
    max_zoom=1.0,
    light_jitter=0.0,
    loss="euclidean",
    shared_error_weight=1.0,
    homography="entries",
    homography_steps=10_000,
    negatives=False,
    nearness_power=0.0,
    fusion_validations=20,
    fusion_steps=10_000,
    matching_weight=1.0,
    backbone_lr=1e-4,
    head_lr=1e-4,
    validations=20,
    **PLAIN_ADAM,
)
RECIPES = {
    FULL: {"default": MultiViewRecipe(), "paper": _PAPER},
    WEAK: {
        "default": MultiViewRecipe(batch_size=1, crop_px=96, counter_lr_factor=0.3, nearness_power=0.0),
        "paper": replace(_PAPER, backbone="cltr", batch_size=1),
    },
}
# A counter that already knows crowds needs few steps, and gentle ones.
_FINE_TUNING: dict[str, dict[str, Any]] = {
    FULL: {"counter_steps": 600, "counter_lr_factor": 0.5},
    WEAK: {"counter_steps": 200, "counter_lr_factor": 0.1},
}


def recipe_for(model: str, name: str, fine_tuning: bool = False) -> MultiViewRecipe:
    """The recipe that `--recipe NAME` stands for."""
    changes = _FINE_TUNING[model] if fine_tuning and name == "default" else {}
    return replace(RECIPES[model][name], **changes)
