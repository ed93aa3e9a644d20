"""What every pretrained backbone offers, and the base of the networks that stand on one."""

import torch
from torch import Tensor, nn

RANDOM_WEIGHTS = "none"


class Backbone(nn.Module):
    """`forward(images, first_block)` gives the outputs of that block (from 1) and of those after it."""

    hub_name: str
    blocks: int

    def freeze(self, blocks: int) -> None:
        raise NotImplementedError

    def load_pretrained(self, source: str) -> None:
        raise NotImplementedError


class ImageNetwork(nn.Module):
    """Takes RGB images (B, 3, H, W) with values from 0 to 255."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone
        # Buffers, so that the normalisation travels with the weights.
        self.register_buffer("mean", 255 * torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1))

    def backbone_levels(self, images: Tensor, first_block: int) -> list[Tensor]:
        return self.backbone((images - self.mean) / self.std, first_block)

    def last_level(self, images: Tensor) -> Tensor:
        return self.backbone_levels(images, first_block=self.backbone.blocks)[0]

    def start_from(self, weights: str, frozen_blocks: int, resuming: bool) -> None:
        """Prepare the backbone for training. A run that goes on brings its own weights."""
        if weights != RANDOM_WEIGHTS:  # Random layers are not worth freezing.
            self.backbone.freeze(frozen_blocks)
            if not resuming:
                self.backbone.load_pretrained(weights)
