"""The quick depthwise convolution against torch's own."""

import copy

import pytest
from test_training_support import torch

from gtbuild_models.depthwise import DepthwiseConv, speed_up_depthwise_training


def outputs_and_gradients(conv, maps, mixed):
    maps = maps.clone().requires_grad_()
    with torch.autocast("cpu", enabled=mixed):
        outputs = conv(maps)
    outputs.float().sin().sum().backward()
    return [outputs.float(), maps.grad, *(weights.grad for weights in conv.parameters())]


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(("side", "bias", "shape"), [(7, True, (3, 6, 9, 12)), (5, False, (1, 6, 2, 1))])
def test_its_gradients_are_torchs(side, bias, shape, layout, mixed):
    torch.manual_seed(0)
    plain = torch.nn.Conv2d(6, 6, side, padding=side // 2, groups=6, bias=bias)
    quick = copy.deepcopy(plain)
    speed_up_depthwise_training(quick)
    assert type(quick) is DepthwiseConv
    maps = torch.randn(shape).contiguous(memory_format=layout)
    results = [outputs_and_gradients(conv, maps, mixed) for conv in (quick, plain)]
    for own, expected in zip(*results, strict=True):
        assert (own - expected).norm() < (2e-2 if mixed else 1e-5) * expected.norm()


@pytest.mark.parametrize(
    "change", [{"stride": 2}, {"dilation": 2}, {"padding": 0}, {"groups": 2}, {"padding_mode": "reflect"}]
)
def test_other_convolutions_are_left_alone(change):
    conv = torch.nn.Conv2d(6, 6, 7, **{"padding": 3, "groups": 6} | change)
    speed_up_depthwise_training(conv)
    assert type(conv) is torch.nn.Conv2d
