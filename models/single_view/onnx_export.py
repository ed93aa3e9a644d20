"""A single-view model as one ONNX file, which counts without torch or gtbuild."""

import json
import logging
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

from gtbuild.errors import GtbuildError
from gtbuild.images import resize, working_shape
from gtbuild_models.counter import Counter
from gtbuild_models.density_network import UNIT_AREA_PX, DensityNetwork
from gtbuild_models.padding import SIDE_MULTIPLE_PX
from gtbuild_models.single_view.onnx_graph import OPSET, preparation_graph

_EXAMPLE_SHAPE = (1, 3, 5 * SIDE_MULTIPLE_PX, 7 * SIDE_MULTIPLE_PX)
_CHECKED_SHAPES_HW = ((75, 190), (301, 97))  # Unlike the example's, and not multiples of any stride.
_TOLERANCE = 0.01


class _Maps(nn.Module):
    """A network whose outputs are (h, w): the heads in each cell and, if it finds heads, their sizes."""

    def __init__(self, network: DensityNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, padded: Tensor) -> tuple[Tensor, ...]:
        prediction = self.network(padded)
        density = prediction.density[0, 0] * (self.network.stride**2 / UNIT_AREA_PX)
        if prediction.proposals is None:
            return (density,)
        return density, prediction.proposals[0, 3].exp()


def export_onnx(run: Path | str) -> bytes:
    """The ONNX file of a run's model. docs/predicting.md describes its input and outputs."""
    counter = Counter.load(run, "cpu", fp32=True, as_trained=True)
    outputs = ["density", "sizes"] if counter.finds_heads else ["density"]
    try:
        network = _network_graph(counter.network, outputs)
    except torch.onnx.errors.OnnxExporterError as error:
        raise GtbuildError(f"{run}: torch cannot export this network. Try another --backbone.") from error
    preparation = preparation_graph(counter.network.stride, **counter.resizing)
    preparation.ir_version = network.ir_version
    model = onnx.compose.merge_models(
        preparation, network, [("padded", "padded")], prefix2="network/", producer_name="gtbuild"
    )
    _add_outputs(model.graph, outputs)
    facts = {"model": counter.header["settings"]["model"], "stride": counter.network.stride}
    helper.set_model_props(model, {"gtbuild": json.dumps(facts | counter.resizing)})
    content: bytes = model.SerializeToString()
    if not _agrees(content, counter):
        raise GtbuildError(f"{run}: counts differently once it is exported. Try another --backbone.")
    return content


def _network_graph(network: DensityNetwork, outputs: list[str]) -> onnx.ModelProto:
    # The exporter's remarks are about its own parts, and users can do nothing about them.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    sides = {axis: SIDE_MULTIPLE_PX * torch.export.Dim(name) for axis, name in ((2, "down"), (3, "across"))}
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Maps(network).eval(),
            (torch.zeros(_EXAMPLE_SHAPE),),
            input_names=["padded"],
            output_names=outputs,
            dynamic_shapes=(sides,),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:  # These are stack traces, with the paths of the user's computer.
        del node.metadata_props[:]
    return model


def _add_outputs(graph: onnx.GraphProto, outputs: list[str]) -> None:
    """Cut the padding off the network's maps, and give the sizes in pixels of the input."""
    graph.node.append(helper.make_node("Constant", [], ["corner"], value_ints=[0, 0]))
    graph.node.append(helper.make_node("Slice", ["network/density", "corner", "cells_hw"], ["density"]))
    if "sizes" in outputs:
        graph.node.append(helper.make_node("Div", ["network/sizes", "zoom"], ["padded_sizes"]))
        graph.node.append(helper.make_node("Slice", ["padded_sizes", "corner", "cells_hw"], ["sizes"]))
    del graph.output[:]
    for name in outputs:
        graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", "columns"]))


def _agrees(content: bytes, counter: Counter) -> bool:
    """Whether the file counts like the network at other sizes than the one that it was exported at."""
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    random = np.random.default_rng(0)
    for shape_hw in _CHECKED_SHAPES_HW:
        rgb = random.integers(0, 256, (*shape_hw, 3), np.uint8)
        (density,) = session.run(["density"], {"image": rgb})
        expected = counter.predict_rgb(resize(rgb, working_shape(shape_hw, **counter.resizing))).count
        if not np.isclose(density.sum(), expected, rtol=_TOLERANCE, atol=_TOLERANCE):
            return False
    return True
