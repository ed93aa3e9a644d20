"""Pretrained backbones from timm, and the base of the networks that stand on one."""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_eval

from gtbuild.errors import GtbuildError
from gtbuild_models.depthwise import speed_up_depthwise_training
from gtbuild_models.engine.recipe import AUTO, RANDOM_WEIGHTS
from gtbuild_models.engine.weights import fetch_weights, load_exactly

VGG16 = "vgg16.tv_in1k"
RESNET18 = "resnet18.a1_in1k"

_TRIAL_SHAPES_HW = ((64, 64), (96, 160))
_ANY_IMAGE_SIZE = {"dynamic_img_size": True, "dynamic_img_pad": True}
# Arguments for timm, by the timm module that defines the model.
_FAMILY_OPTIONS: dict[str, dict[str, Any]] = {
    "vgg": {"mlp_ratio": 1 / 4096},  # Shrinks the classifier, whose 120 million weights are thrown away.
    "vision_transformer": _ANY_IMAGE_SIZE,
    "deit": _ANY_IMAGE_SIZE,
    "eva": _ANY_IMAGE_SIZE,
    "swin_transformer": {"strict_img_size": False},
}


class Backbone(nn.Module):
    """Any timm model with feature maps, such as `Backbone("vgg16.tv_in1k", strides=(4, 8, 16))`.

    It takes normalised images (B, 3, H, W), and gives one map (B, channels[i], H / strides[i], W /
    strides[i]) for each stride. Layers after the last map are cut off. A model that has no map at some
    stride, such as a vision transformer, gives its nearest map, resized. `hub_name` names its weights.
    """

    def __init__(self, name: str, strides: Sequence[int]) -> None:
        super().__init__()
        self.name = name
        self.strides = tuple(strides)
        with torch.device("meta"):  # This model is only looked at, so it needs no memory.
            whole = _create_timm_model(name, features_only=True)
            if whole.pretrained_cfg.get("fixed_input_size"):
                _refuse_fixed_size(whole, name)
        blocks = whole.feature_info.info
        self._block_of_stride = [_nearest_block(blocks, stride) for stride in strides]
        self._blocks = blocks[: max(self._block_of_stride) + 1]
        self._used_blocks = sorted(set(self._block_of_stride))
        self.channels: list[int] = [blocks[index]["num_chs"] for index in self._block_of_stride]
        self.hub_name: str | None = whole.pretrained_cfg.get("hf_hub_id")
        self.mean_rgb = whole.pretrained_cfg["mean"]
        self.std_rgb = whole.pretrained_cfg["std"]
        self.timm_model = self._fold_batch_norms(self._cut_model())
        speed_up_depthwise_training(self.timm_model)

    def forward(self, images: Tensor) -> list[Tensor]:
        outputs = dict(zip(self._used_blocks, self.timm_model(images), strict=True))
        levels = []
        for index, stride in zip(self._block_of_stride, self.strides, strict=True):
            maps = outputs[index]
            if getattr(self.timm_model, "output_fmt", None) == "NHWC":
                maps = maps.permute(0, 3, 1, 2)
            shape_hw = tuple(-(-side // stride) for side in images.shape[2:])
            if maps.shape[2:] != shape_hw:
                maps = F.interpolate(maps, shape_hw, mode="bilinear")
            levels.append(maps)
        return levels

    def train(self, mode: bool = True) -> Self:
        """Batch norms keep their pretrained statistics: batches here are too small to estimate them."""
        super().train(mode)
        for module in self.modules():
            if hasattr(module, "running_mean"):
                module.eval()
        return self

    def freeze(self, blocks: int) -> None:
        """Fix the weights of the first blocks. A block ends where timm offers a feature map."""
        modules = dict(self.timm_model.named_modules())
        names = [_own_key(block["module"], modules) for block in self._blocks[:blocks]]
        for name in modules.keys() & names:  # A block that is no module is frozen with the next one.
            last = modules[name].requires_grad_(False)
            for module in modules.values():
                if module is last:
                    break
                for weights in module.parameters(recurse=False):
                    weights.requires_grad_(False)

    def load_pretrained(self, source: str) -> None:
        """Load the whole model's weights from a hub name or a file, with timm's or torchvision's keys."""
        self.load_timm_weights(fetch_weights(source), source)

    def load_timm_weights(self, weights: Mapping[str, Tensor], source: str) -> None:
        model = self._cut_model()
        own_keys = model.state_dict().keys()
        with torch.device("meta"):
            all_keys = _create_timm_model(self.name).state_dict().keys()
        needed = {}
        for key, tensor in weights.items():
            own_key = _own_key(key, own_keys)
            is_cut_off = key in all_keys or key.startswith("classifier.")  # That is torchvision's VGG head.
            if own_key in own_keys or not is_cut_off:
                needed[own_key] = tensor
        load_exactly(model, needed, source)
        self.timm_model.load_state_dict(self._fold_batch_norms(model).state_dict())

    def _cut_model(self) -> Any:
        model = _create_timm_model(self.name, features_only=True, out_indices=self._used_blocks)
        if hasattr(model, "_stage_out_idx"):  # timm does not cut MobileNets and EfficientNets itself.
            model.blocks = model.blocks[: self._blocks[-1]["stage"]]
        return model

    def _fold_batch_norms(self, model: nn.Module) -> Any:
        """Merge each batch norm of a ResNet into the convolution before it, which saves time."""
        for parent in list(model.modules()) if _is_in_family(self.name, "resnet") else []:
            for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
                if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                    setattr(parent, conv_name, fuse_conv_bn_eval(conv.eval(), norm.eval()).requires_grad_())
                    setattr(parent, norm_name, nn.Identity())
        return model


def _create_timm_model(name: str, **options: Any) -> Any:
    import timm  # It takes seconds to import, so only what builds a network pays for it.

    if not timm.is_model(name):
        raise GtbuildError(f"timm has no model {name!r}. Give --backbone a name from timm.list_models().")
    family_options = [own for family, own in _FAMILY_OPTIONS.items() if _is_in_family(name, family)]
    try:
        return timm.create_model(name, **options, **dict(*family_options))
    except RuntimeError as error:  # An unknown tag after the dot, or a model without feature maps.
        raise GtbuildError(f"timm's {name} cannot be a backbone ({error}). Change --backbone.") from error


def _refuse_fixed_size(model: nn.Module, name: str) -> None:
    """Many models that timm lists with a fixed size take any size all the same, so they are tried."""
    try:
        for shape_hw in _TRIAL_SHAPES_HW:
            model.eval()(torch.zeros(1, 3, *shape_hw))
    except (AssertionError, RuntimeError, ValueError) as error:
        raise GtbuildError(f"timm's {name} takes pictures of one size only. Change --backbone.") from error


def _is_in_family(name: str, family: str) -> bool:
    import timm

    return bool(timm.models.is_model_in_modules(name, [family]))


def _nearest_block(blocks: Sequence[Mapping[str, Any]], stride: int) -> int:
    """The index of the block whose stride is nearest. Of equally near ones, the deepest."""
    distances = [abs(math.log(block["reduction"] / stride)) for block in blocks]
    return min(reversed(range(len(blocks))), key=distances.__getitem__)


def _own_key(key: str, own_keys: Collection[str]) -> str:
    """A name in timm's whole model, as its feature extractor spells it: `features.0` is `features_0`."""
    spellings = (key.replace(".", "_", 1), f"model.{key}", f"body.{key}")
    return next((spelling for spelling in spellings if spelling in own_keys), key)


class ImageNetwork(nn.Module):
    """A network on a backbone. It takes RGB images (B, 3, H, W) with values from 0 to 255."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone
        # Buffers, so that the normalisation is saved with the weights.
        self.register_buffer("mean", 255 * torch.tensor(backbone.mean_rgb).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(backbone.std_rgb).view(3, 1, 1))

    def backbone_levels(self, images: Tensor) -> list[Tensor]:
        """The backbone's feature maps, one for each of its strides."""
        return self.backbone((images - self.mean) / self.std)

    def last_level(self, images: Tensor) -> Tensor:
        return self.backbone_levels(images)[-1]

    def start_from(self, weights: str, frozen_blocks: int, has_weights: bool) -> None:
        """Prepare the backbone for training. `weights` is a hub name, a file, "auto" or "none"."""
        if weights == RANDOM_WEIGHTS:  # Random layers are not worth freezing.
            return
        self.backbone.freeze(frozen_blocks)
        source = self.backbone.hub_name if weights == AUTO else weights
        if not source:
            raise GtbuildError(f"{self.backbone.name} has no weights on the hub. Give --backbone-weights.")
        if not has_weights:  # A resumed or fine-tuned run brings its own.
            self.backbone.load_pretrained(source)
