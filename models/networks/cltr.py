"""CLTR's encoder, which is DETR's (Carion et al., ECCV 2020), under CSRNet's decoder."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gtbuild_models.backbone import Backbone
from gtbuild_models.engine.weights import fetch_weights, load_exactly, under_prefix
from gtbuild_models.networks.csrnet import CsrNet

STRIDE = 32
WIDTH = 256
ATTENTION_HEADS = 8
LAYERS = 6
HIDDEN_WIDTH = 2048
RESNET50 = "resnet50.a1_in1k"


class Cltr(CsrNet):
    def __init__(self, backbone: str = RESNET50) -> None:
        super().__init__(DetrEncoder(backbone), STRIDE)


class EncoderLayer(nn.Module):
    """Unlike torch's own layer, it adds the position to the queries and keys alone."""

    def __init__(self) -> None:
        super().__init__()
        names = ("q_proj", "k_proj", "v_proj", "out_proj")
        self.self_attn = nn.ModuleDict({name: nn.Linear(WIDTH, WIDTH) for name in names})
        self.self_attn_layer_norm = nn.LayerNorm(WIDTH)
        self.fc1 = nn.Linear(WIDTH, HIDDEN_WIDTH)
        self.fc2 = nn.Linear(HIDDEN_WIDTH, WIDTH)
        self.final_layer_norm = nn.LayerNorm(WIDTH)

    def forward(self, tokens: Tensor, position: Tensor) -> Tensor:
        """(B, N, `WIDTH`) tokens, at (N, `WIDTH`) positions."""
        inputs = {"q_proj": tokens + position, "k_proj": tokens + position, "v_proj": tokens}
        query, key, value = (  # Each is (B, heads, N, WIDTH / heads).
            self.self_attn[name](given).unflatten(-1, (ATTENTION_HEADS, -1)).transpose(1, 2)
            for name, given in inputs.items()
        )
        attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = self.self_attn_layer_norm(tokens + self.self_attn["out_proj"](attended))
        return self.final_layer_norm(tokens + self.fc2(self.fc1(tokens).relu()))


class DetrEncoder(Backbone):
    """A ResNet and a transformer encoder. It gives one map: `WIDTH` channels at stride 32."""

    def __init__(self, name: str) -> None:
        super().__init__(name, [STRIDE])
        self.input_projection = nn.Conv2d(self.channels[-1], WIDTH, 1)
        self.layers = nn.ModuleList(EncoderLayer() for _ in range(LAYERS))
        self.channels = [WIDTH]
        self.hub_name = "facebook/detr-resnet-50"

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.input_projection(super().forward(images)[-1])  # (B, WIDTH, h, w)
        tokens = maps.flatten(2).mT  # (B, h x w, WIDTH)
        position = sine_position(maps.shape[2], maps.shape[3], maps.device)
        for layer in self.layers:
            tokens = layer(tokens, position)
        return [tokens.mT.reshape(maps.shape)]

    def load_pretrained(self, source: str) -> None:
        """Load a whole DETR with the keys of `transformers`, less its decoder."""
        weights = fetch_weights(source)
        self.load_timm_weights(under_prefix(weights, "model.backbone.conv_encoder.model."), source)
        load_exactly(self.input_projection, under_prefix(weights, "model.input_projection."), source)
        load_exactly(self.layers, under_prefix(weights, "model.encoder.layers."), source)


def sine_position(rows: int, columns: int, device: torch.device) -> Tensor:
    """(rows x columns, `WIDTH`): sines and cosines of the row, then of the column."""
    periods = 10_000 ** (torch.arange(WIDTH // 4, device=device) / (WIDTH // 4))
    y, x = (torch.arange(1, side + 1, device=device) / side for side in (rows, columns))
    angles = 2 * math.pi * torch.cartesian_prod(y, x)[..., None] / periods  # (rows x columns, 2, WIDTH / 4)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)
