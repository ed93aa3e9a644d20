"""One weight update: loss scaling, gradient clipping, the schedule, and Adam."""

from collections import defaultdict

import torch
from torch import Tensor, nn

from gtbuild_models.device import Device
from gtbuild_models.schedule import Schedule

_LOSS_SCALE = "loss_scale"


class Optimizer:
    """Parameters inside any module named `backbone` take the backbone's rate, the others the head's."""

    def __init__(self, network: nn.Module, schedule: Schedule, device: Device) -> None:
        self.schedule, self.device = schedule, device
        trained = {name: weights for name, weights in network.named_parameters() if weights.requires_grad}
        backbone = {name: weights for name, weights in trained.items() if "backbone" in name.split(".")}
        head = {name: weights for name, weights in trained.items() if name not in backbone}
        self.weights = backbone | head
        self.adam = torch.optim.Adam(
            [
                {"params": list(backbone.values()), "peak_lr": schedule.backbone_lr},
                {"params": list(head.values()), "peak_lr": schedule.head_lr},
            ],
            betas=(0.9, 0.99),
            fused=True,
        )
        self.scaler = self._scaler(2.0**16)

    def _scaler(self, scale: float) -> torch.amp.GradScaler:
        return torch.amp.GradScaler(self.device.where.type, scale, enabled=self.device.dtype == torch.float16)

    def step(self, loss: Tensor, step: int) -> None:
        for group in self.adam.param_groups:
            group["lr"] = group["peak_lr"] * self.schedule.lr_factor(step)
        self.scaler.scale(loss).backward()
        if self.schedule.max_gradient_norm:
            self.scaler.unscale_(self.adam)
            nn.utils.clip_grad_norm_(self.weights.values(), self.schedule.max_gradient_norm)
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
        self.scaler = self._scaler(tensors.pop(_LOSS_SCALE).item())
        positions = {name: position for position, name in enumerate(self.weights)}
        state: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, value in tensors.items():
            name, entry = key.split("/")
            # Fused Adam walks memory in order, so the moments need their weights' channels-last layout.
            like = self.weights[name]
            state[positions[name]][entry] = torch.empty_like(like).copy_(value) if value.ndim else value
        self.adam.load_state_dict(self.adam.state_dict() | {"state": state})
