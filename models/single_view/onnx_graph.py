"""The first part of an exported model: it resizes and pads a picture as `Counter.predict` does.

These functions are ONNX Script. They are not run, but translated into ONNX operators.
"""

# ONNX Script turns numbers and lists into tensors, which its own type hints do not allow.
# mypy: ignore-errors

import math
from collections.abc import Sequence

import onnx
import onnx.inliner
from onnx import TensorProto
from onnxscript import DOUBLE, FLOAT, INT64, UINT8, script
from onnxscript import opset18 as op

from gtbuild_models.padding import PAD_RGB, SIDE_MULTIPLE_PX

OPSET = op.version
_PAD_RGB = [float(value) for value in PAD_RGB]


@script()
def _shrink_rows(pixels: FLOAT, new_height: DOUBLE) -> FLOAT:
    """Average (H, W, 3) pixels by area, like OpenCV's INTER_AREA. ONNX's own Resize has no such mode."""
    height = op.Cast(op.Shape(pixels)[0], to=TensorProto.DOUBLE)
    edges = op.Range(0.0, new_height + 1.0, 1.0) * height / new_height
    whole_rows = op.Min(op.Floor(edges), height - 1.0)
    share_of_next = op.CastLike(op.Unsqueeze(edges - whole_rows, [1, 2]), pixels)
    next_rows = op.Cast(whole_rows, to=TensorProto.INT64)
    sum_above_row = op.CumSum(pixels, 0, exclusive=1)
    sum_above_edge = op.Gather(sum_above_row, next_rows) + share_of_next * op.Gather(pixels, next_rows)
    return (sum_above_edge[1:] - sum_above_edge[:-1]) * op.CastLike(new_height / height, pixels)


def preparation_graph(
    stride: int, max_long_side: int | None, short_side: Sequence[int] | None
) -> onnx.ModelProto:
    """From `image` to `padded` (1, 3, H, W), the map's shape `cells_hw`, and the resizing's `zoom`."""
    least_short, most_short = map(float, short_side or (1, math.inf))
    most_long = float(max_long_side or math.inf)

    @script()
    def prepare(image: UINT8) -> tuple[FLOAT, INT64, FLOAT]:
        # The working shape, as in `gtbuild.images.working_shape`.
        shape_hw = op.Cast(op.Shape(image, end=2), to=TensorProto.DOUBLE)
        short = op.ReduceMin(shape_hw, keepdims=0)
        long = op.ReduceMax(shape_hw, keepdims=0)
        factor = op.Min(op.Clip(short, least_short, most_short) / short, most_long / long)
        working_hw = op.Max(op.Round(shape_hw * factor), 1.0)
        sides = op.Cast(working_hw, to=TensorProto.INT64)

        # A picture is either shrunk or enlarged. The other step then changes nothing.
        shrunk_hw = op.Min(working_hw, shape_hw)
        lower = _shrink_rows(op.Cast(image, to=TensorProto.FLOAT), shrunk_hw[0])
        shrunk = _shrink_rows(op.Transpose(lower, perm=[1, 0, 2]), shrunk_hw[1])  # (W, H, 3)
        planes = op.Unsqueeze(op.Transpose(shrunk, perm=[2, 1, 0]), [0])  # (1, 3, H, W)
        enlarged = op.Resize(planes, None, None, op.Concat([1, 3], sides, axis=0), mode="cubic")
        pixels = op.Round(op.Clip(enlarged, 0.0, 255.0))

        pad_colour = op.Reshape(op.Constant(value_floats=_PAD_RGB), [3, 1, 1])
        pads = op.Concat([0, 0, 0, 0, 0, 0], op.Mod(-sides, SIDE_MULTIPLE_PX), axis=0)
        padded = op.Pad(pixels - pad_colour, pads) + pad_colour
        cells_hw = (sides + stride - 1) / stride
        zoom = op.Cast(factor, to=TensorProto.FLOAT)
        return padded, cells_hw, zoom

    model = prepare.to_model_proto(
        input_types=[UINT8["height", "width", 3]], output_types=[FLOAT[1, 3, None, None], INT64[2], FLOAT]
    )
    return onnx.inliner.inline_local_functions(model)
