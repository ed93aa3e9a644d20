"""Depthwise convolutions that train quickly on a CPU.

torch's CPU library has no quick gradient for depthwise filters over 3 x 3, and its slow one takes about
half of a ConvNeXt's training step. That gradient is itself a depthwise convolution, and those are quick.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_LARGEST_QUICK_KERNEL = 3


class DepthwiseConv(nn.Conv2d):
    """A depthwise convolution that keeps the map's size. It differs from `nn.Conv2d` only in speed."""

    def forward(self, maps: Tensor) -> Tensor:
        if self.training and self.weight.requires_grad and maps.is_cpu:
            return _DepthwiseFunction.apply(maps, self.weight, self.bias)
        return super().forward(maps)


def speed_up_depthwise_training(network: nn.Module) -> None:
    """Turn each convolution that gains from it into a `DepthwiseConv`. Its weights keep their names."""
    for module in network.modules():
        if type(module) is nn.Conv2d and _has_slow_gradient(module):
            module.__class__ = DepthwiseConv


def _has_slow_gradient(conv: nn.Conv2d) -> bool:
    side = conv.kernel_size[0]
    is_depthwise = conv.groups == conv.in_channels == conv.out_channels
    is_plain = conv.stride == conv.dilation == (1, 1) and conv.padding_mode == "zeros"
    keeps_size = side % 2 == 1 and conv.kernel_size == (side, side) and conv.padding == (side // 2,) * 2
    return is_depthwise and is_plain and keeps_size and side > _LARGEST_QUICK_KERNEL


class _DepthwiseFunction(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, filters: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(maps, filters)
        return _convolve(maps, filters, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        maps, filters = (saved.to(gradient.dtype) for saved in context.saved_tensors)
        maps_gradient = _convolve(gradient, filters.flip(2, 3))
        filters_gradient = _filters_gradient(maps, gradient, reach=filters.shape[-1] // 2)
        bias_gradient = gradient.sum(dim=(0, 2, 3)) if context.needs_input_grad[2] else None
        return maps_gradient, filters_gradient, bias_gradient


def _convolve(maps: Tensor, filters: Tensor, bias: Tensor | None = None) -> Tensor:
    return F.conv2d(maps, filters, bias, padding=filters.shape[-1] // 2, groups=len(filters))


def _filters_gradient(maps: Tensor, gradient: Tensor, reach: int) -> Tensor:
    """(C, 1, side, side): the (B, C, H, W) maps, convolved with their outputs' gradient as the filter.

    The batch becomes one tall map, so that the convolution also sums over it.
    """
    gap = 2 * reach
    tall_maps = _stacked(F.pad(maps, [reach] * 4))
    tall_gradient = _stacked(F.pad(gradient, [0, 0, 0, gap]))[:, :, :-gap]
    return F.conv2d(tall_maps, tall_gradient.transpose(0, 1), groups=maps.shape[1]).transpose(0, 1)


def _stacked(maps: Tensor) -> Tensor:
    """(B, C, H, W) as (1, C, B * H, W). With channels last in memory, nothing is copied."""
    return maps.permute(0, 2, 3, 1).flatten(0, 1)[None].permute(0, 3, 1, 2)
