"""Layers as ONNX graphs: in float32 with channels first, and in 8 bits with channels last."""

from collections.abc import Sequence
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from dc_ros.completion.layers import HEAD, INPUT, Conv, Layer
from dc_ros.limits import MAX_SIDE

# Without VNNI, x86 sums pairs of products in 16 bits, and saturates. 2 * 255 * 64 still fits.
LARGEST_WEIGHT = 64
RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's own operators
ATTRIBUTES = {int: ("INT", "i"), float: ("FLOAT", "f"), bytes: ("STRING", "s"), list: ("INTS", "ints")}


class Coding(NamedTuple):
    """A tensor in bytes: value = step * (byte - zero). Only the head has a step and a zero for each channel."""

    step: Any
    zero: Any
    mean: np.ndarray  # [channels] of the values


@cache
def _schema() -> ModuleType:
    """ONNX's protobuf messages alone. Importing the whole package would add a third of a second to the start."""
    package = find_spec("onnx")
    if package is None:
        raise ModuleNotFoundError("No module named 'onnx'", name="onnx")
    spec: Any = PathFinder.find_spec("onnx_ml_pb2", package.submodule_search_locations)
    spec.loader.exec_module(module := module_from_spec(spec))
    return module


def _element_type(dtype: Any) -> int:
    return _schema().TensorProto.DataType.Value(np.dtype(dtype).name.upper().replace("FLOAT32", "FLOAT"))


class Graph:
    def __init__(self, dtype: type) -> None:
        versions = [{"version": 17}, {"domain": RUNTIME, "version": 1}]
        self._model = _schema().ModelProto(ir_version=8, opset_import=versions, graph={"name": "guided"})
        self._graph, self._type = self._model.graph, {"tensor_type": {"elem_type": _element_type(dtype)}}
        self._graph.input.add(name=INPUT, type=self._type)

    def add(self, operator: str, *inputs: Any, name: str = "", domain: str = "", **attributes: Any) -> str:
        """An input is a tensor's name, or a constant. Returns the output's name."""
        name = name or f"{operator}.{len(self._graph.node)}"
        names = [given if isinstance(given, str) else self._constant(np.asarray(given)) for given in inputs]
        node = self._graph.node.add(op_type=operator, domain=domain, name=name, input=names, output=[name])
        for key, value in attributes.items():
            kind, field = ATTRIBUTES[type(value)]
            node.attribute.add(name=key, type=kind, **{field: value})
        return name

    def _constant(self, value: np.ndarray) -> str:
        name = f"constant.{len(self._graph.initializer)}"
        self._graph.initializer.add(
            name=name, data_type=_element_type(value.dtype), dims=value.shape, raw_data=value.tobytes()
        )
        return name

    def joined(self, sources: Sequence[str], axis: int) -> str:
        return self.add("Concat", *sources, axis=axis) if len(sources) > 1 else sources[0]

    def upsampled(self, coarse: str, like: str, axes: Sequence[int]) -> str:
        """Each cell twice along both axes, cut to the size of `like`, which may be odd."""
        for axis in axes:
            size = self.add("Shape", like, start=axis, end=axis + 1)
            coarse = self.add("Gather", coarse, self.add("Slice", np.arange(MAX_SIDE) // 2, [0], size), axis=axis)
        return coarse

    def serialised(self, outputs: Sequence[str]) -> bytes:
        for name in outputs:
            self._graph.output.add(name=name, type=self._type)
        return self._model.SerializeToString()


def _geometry(layer: Conv) -> dict[str, Any]:
    return {"strides": [layer.stride] * 2, "pads": [layer.weight.shape[2] // 2] * 4}


def float_graph(layers: Sequence[Layer], outputs: Sequence[str] = (HEAD,)) -> bytes:
    graph = Graph(np.float32)
    for layer in layers:
        if isinstance(layer, Conv):
            summed = graph.add("Conv", graph.joined(layer.sources, 1), layer.weight, layer.bias, **_geometry(layer))
            graph.add("Relu" if layer.relu else "Identity", summed, name=layer.name)
        else:
            graph.add("Add", layer.fine, graph.upsampled(layer.coarse, layer.fine, (3, 2)), name=layer.name)
    return graph.serialised(outputs)


def int8_graph(layers: Sequence[Layer], codings: dict[str, Coding]) -> bytes:
    graph = Graph(np.uint8)
    for layer in layers:
        if isinstance(layer, Conv):
            _add_int8_conv(graph, layer, codings)
        else:
            fine, coarse, total = (
                (np.float32(codings[name].step), np.uint8(codings[name].zero))
                for name in (layer.fine, layer.coarse, layer.name)
            )
            upsampled = graph.upsampled(layer.coarse, layer.fine, (2, 1))
            graph.add("QLinearAdd", layer.fine, *fine, upsampled, *coarse, *total, name=layer.name, domain=RUNTIME)
    return graph.serialised([HEAD])


def _add_int8_conv(graph: Graph, layer: Conv, codings: dict[str, Coding]) -> None:
    """The codings go into the weights, which then map bytes to bytes. A ReLU is the clipping at a zero of 0."""
    sources, output = [codings[name] for name in layer.sources], codings[layer.name]
    steps, zeros, means = (
        np.concatenate(parts) for parts in zip(*(np.broadcast_arrays(*each) for each in sources), strict=True)
    )
    weight = (
        layer.weight * steps[:, None, None] / np.reshape(output.step, (-1, 1, 1, 1))
    )  # [outputs, inputs, size, size]
    bias = layer.bias / output.step + output.zero
    # The least step keeps the bias within 32 bits where a channel has hardly any weights.
    step = np.maximum(np.abs(weight).max((1, 2, 3)) / LARGEST_WEIGHT, 1e-8 * (1 + np.abs(bias)))
    exact = weight / step[:, None, None, None]
    whole = np.rint(exact)
    # The bias makes up for what rounding changes on average. It also evens out the sources' zeros, which differ only
    # in 1x1 convolutions: larger ones pad their border with the one zero.
    zero = sources[0].zero
    whole_bias = np.rint(
        bias / step + (exact - whole).sum((2, 3)) @ (means / steps) + whole.sum((2, 3)) @ (zero - zeros)
    )
    graph.add(
        "QLinearConv",
        *(graph.joined(layer.sources, 3), np.float32(1), np.uint8(zero)),
        *(whole.astype(np.int8), step.astype(np.float32), np.zeros(len(step), np.int8)),
        *(np.float32(1), np.uint8(0), whole_bias.astype(np.int32)),
        name=layer.name,
        domain=RUNTIME,
        channels_last=1,
        **_geometry(layer),
    )
