"""The layer that all decoders are made of."""

from torch import nn


def conv_relu(channels_in: int, channels_out: int, size: int = 3, dilation: int = 1) -> nn.Sequential:
    """A convolution that keeps the map's shape and the signal's scale, then a ReLU."""
    conv = nn.Conv2d(channels_in, channels_out, size, padding=dilation * (size // 2), dilation=dilation)
    nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
    nn.init.zeros_(conv.get_parameter("bias"))
    return nn.Sequential(conv, nn.ReLU(inplace=True))
