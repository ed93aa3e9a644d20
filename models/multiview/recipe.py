"""The settings that decide what a multi-view run learns. docs/wscf-mvcc.md explains each."""

from dataclasses import dataclass, replace

from gtbuild.errors import GtbuildError
from gtbuild_models.schedule import PLAIN_ADAM, Schedule, Settings, one_of, within

FULL, WEAK = "wscf-mvcc", "wscf-mvcc-s"
AUTO = "auto"
BACKBONES = ("resnet18", "vgg7", "csrnet", "dm-count", "cltr")
VARIANTS = ("base+dist+seg", "base+dist", "base")
STAGES = ("homography", "counter", "fusion")


@dataclass(frozen=True)
class SceneRecipe(Settings):
    seed: int = 0
    # The single-view counter
    backbone: str = one_of(*BACKBONES)
    backbone_weights: str = AUTO
    frozen_blocks: int = within(1, 0, 5)
    counter_steps: int = within(3000, 1)
    batch_size: int = within(4, 1)
    crop_px: int = within(192, 64, 4096, step=32)
    max_zoom: float = within(1.2, 1, 4)
    light_jitter: float = within(0.1, 0, 1)
    loss: str = one_of("pyramid", "euclidean")
    rank_weight: float = 10.0
    shared_error_weight: float = 0.1
    counter_lr_factor: float = 1.0
    # The homography network
    homography: str = one_of(AUTO, "rays", "matches", "entries")
    homography_weights: str = AUTO
    homography_steps: int = within(1000, 1)
    # Matching, confidence and fusion
    variant: str = one_of(*VARIANTS)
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
    # Every stage
    backbone_lr: float = 2e-4
    head_lr: float = 1e-3
    warmup_steps: int = 50
    decay_share: float = within(0.7, 0, 1)
    max_gradient_norm: float = 1.0
    average_decay: float = within(0.99, 0, 0.99999)
    val_share: float = within(0.1, 0, 0.9)
    validations: int = within(4, 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.joint_steps and (self.counter_weight, self.homography_weight) != (1, 1):
            raise GtbuildError("counter_weight and homography_weight act only with joint_steps; set that too")

    def schedule(self, stage: str) -> Schedule:
        shared = {name: getattr(self, name) for name in vars(Schedule()) if name != "steps"}
        factor = {"counter": self.counter_lr_factor, "joint": self.joint_lr_factor}.get(stage, 1.0)
        shared |= {rate: factor * shared[rate] for rate in ("backbone_lr", "head_lr")}
        shared |= {"validations": self.fusion_validations} if stage == "fusion" else {}
        return Schedule(steps=getattr(self, f"{stage}_steps"), **shared)


# The paper gives the networks, the losses, the stages and the rate. The rest is left plain.
_PAPER = SceneRecipe(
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
SCENE_RECIPES = {
    FULL: {"default": SceneRecipe(), "paper": _PAPER},
    WEAK: {
        "default": SceneRecipe(batch_size=1, crop_px=96, counter_lr_factor=0.3, nearness_power=0.0),
        "paper": replace(_PAPER, backbone="cltr", batch_size=1),
    },
}
