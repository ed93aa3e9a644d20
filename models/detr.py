"""DETR's ResNet-50 and transformer encoder (Carion et al., ECCV 2020), which CLTR builds on."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gtbuild_models.backbone import Backbone
from gtbuild_models.resnet import ResNet, fold_norms
from gtbuild_models.weights import fetch_weights, load_exactly

WIDTH, HEADS, LAYERS, HIDDEN = 256, 8, 6, 2048
_OWN_PREFIXES = {
    "model.backbone.conv_encoder.model.": "resnet.",
    "model.input_projection.": "input_projection.",
    "model.encoder.layers.": "layers.",
}
_DETECTOR = ("model.decoder.", "model.query_position_embeddings.", "bbox_", "class_labels_")


class EncoderLayer(nn.Module):
    """Unlike torch's own layer, it adds the position to the queries and keys alone."""

    def __init__(self) -> None:
        super().__init__()
        self.self_attn = nn.ModuleDict({f"{n}_proj": nn.Linear(WIDTH, WIDTH) for n in ("q", "k", "v", "out")})
        self.fc1, self.fc2 = nn.Linear(WIDTH, HIDDEN), nn.Linear(HIDDEN, WIDTH)
        self.self_attn_layer_norm, self.final_layer_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

    def forward(self, tokens: Tensor, position: Tensor) -> Tensor:
        query, key, value = (
            self.self_attn[f"{name}_proj"](given).unflatten(-1, (HEADS, -1)).transpose(1, 2)
            for name, given in (("q", tokens + position), ("k", tokens + position), ("v", tokens))
        )
        attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = self.self_attn_layer_norm(tokens + self.self_attn["out_proj"](attended))
        return self.final_layer_norm(tokens + self.fc2(self.fc1(tokens).relu()))


class DetrEncoder(Backbone):
    """Gives one level: `WIDTH` channels at stride 32."""

    hub_name = "facebook/detr-resnet-50"
    blocks = 1

    def __init__(self) -> None:
        super().__init__()
        self.resnet = ResNet((3, 4, 6, 3), bottleneck=True)
        self.input_projection = nn.Conv2d(self.resnet.channels, WIDTH, 1)
        self.layers = nn.ModuleList(EncoderLayer() for _ in range(LAYERS))

    def forward(self, images: Tensor, first_block: int) -> list[Tensor]:
        maps = self.input_projection(self.resnet(images, self.resnet.blocks)[0])
        tokens, position = maps.flatten(2).mT, sine_position(*maps.shape[2:]).to(maps.device)
        for layer in self.layers:
            tokens = layer(tokens, position)
        return [tokens.mT.reshape(maps.shape)]

    def freeze(self, blocks: int) -> None:
        self.resnet.freeze(blocks)

    def load_pretrained(self, source: str) -> None:
        """Load a whole DETR with the keys of `transformers`, less its decoder."""
        weights = {_own_key(k): v for k, v in fetch_weights(source).items() if not k.startswith(_DETECTOR)}
        load_exactly(self, fold_norms(weights), source)


def sine_position(rows: int, columns: int) -> Tensor:
    """(rows x columns, `WIDTH`): sines and cosines of the row, then of the column."""
    periods = 10_000 ** (torch.arange(WIDTH // 4) / (WIDTH // 4))
    places = torch.cartesian_prod(*(torch.arange(1, side + 1) / side for side in (rows, columns)))
    angles = 2 * math.pi * places[..., None] / periods
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)


def _own_key(key: str) -> str:
    for theirs, ours in _OWN_PREFIXES.items():
        key = key.replace(theirs, ours)
    return key
