"""One weight update: loss scaling, gradient clipping, and Adam."""

from collections import defaultdict

import torch
from torch import Tensor, nn

from gtbuild_models.engine.device import Device
from gtbuild_models.engine.recipe import BaseRecipe

ADAM_BETAS = (0.9, 0.99)
_LOSS_SCALE = "loss_scale"


class Optimizer:
    """Parameters inside any module named `backbone` take the backbone's rate, the others the head's."""

    def __init__(self, network: nn.Module, recipe: BaseRecipe, device: Device) -> None:
        trained = {name: weights for name, weights in network.named_parameters() if weights.requires_grad}
        backbone = {name: weights for name, weights in trained.items() if "backbone" in name.split(".")}
        head = {name: weights for name, weights in trained.items() if name not in backbone}
        groups = [
            {"params": list(backbone.values()), "peak_lr": recipe.backbone_lr},
            {"params": list(head.values()), "peak_lr": recipe.head_lr},
        ]
        self.weights = backbone | head
        self.max_gradient_norm = recipe.max_gradient_norm
        self.adam = torch.optim.Adam(groups, betas=ADAM_BETAS, fused=True)
        self.scaler = torch.amp.GradScaler(device.where.type, enabled=device.dtype == torch.float16)

    def step(self, loss: Tensor, lr_factor: float) -> None:
        for group in self.adam.param_groups:
            group["lr"] = group["peak_lr"] * lr_factor
        self.scaler.scale(loss).backward()
        if self.max_gradient_norm:
            self.scaler.unscale_(self.adam)
            nn.utils.clip_grad_norm_(self.weights.values(), self.max_gradient_norm)
        self.scaler.step(self.adam)
        self.scaler.update()
        self.adam.zero_grad()

    def tensors(self) -> dict[str, Tensor]:
        """The state, keyed `parameter name/entry`."""
        state = {
            f"{name}/{entry}": value
            for name, weights in self.weights.items()
            for entry, value in self.adam.state[weights].items()
        }
        return state | {_LOSS_SCALE: torch.tensor(self.scaler.get_scale())}

    def load(self, tensors: dict[str, Tensor]) -> None:
        scale = tensors.pop(_LOSS_SCALE).item()
        if scale != 1:  # A run that was not in fp16 saves 1, which would let fp16's gradients underflow.
            self.scaler.load_state_dict(self.scaler.state_dict() | {"scale": scale})
        positions = {name: position for position, name in enumerate(self.weights)}
        state: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, value in tensors.items():
            name, entry = key.split("/")
            if value.ndim:  # Fused Adam walks memory in order, so a moment needs its weights' layout.
                value = torch.empty_like(self.weights[name]).copy_(value)
            state[positions[name]][entry] = value
        self.adam.load_state_dict(self.adam.state_dict() | {"state": state})
