"""DINOv2-small (Oquab et al., 2023) as an ONNX graph with 8-bit weights, built from its makers' tensors."""

from collections.abc import Mapping

import numpy as np

from dc_ros.completion.graphs import LARGEST_WEIGHT, RUNTIME, Graph
from dc_ros.completion.layers import INPUT

PATCH, WIDTH, HEADS = 14, 384, 6
TAPPED = (6, 12)  # the blocks whose outputs are the features. The earlier knows texture, and the later knows things
FEATURES = WIDTH * len(TAPPED)
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]) * 255, np.array([0.229, 0.224, 0.225]) * 255
TRAINED_SIDE = 37  # in patches

Tensors = Mapping[str, np.ndarray]


def encoder_graph(tensors: Tensors) -> bytes:
    """From RGB bytes [rows, PATCH, columns, 3 * PATCH] to features [1, 1 + rows * columns, FEATURES]."""
    graph, tapped = Graph(np.float32), []
    tokens = _embedded(graph, tensors)
    for block in range(TAPPED[-1]):
        prefix = f"encoder.layer.{block}."
        tokens = _block(graph, tokens, {name.removeprefix(prefix): each for name, each in tensors.items()})
        if block + 1 in TAPPED:
            tapped.append(_normalised(graph, tokens, np.ones(WIDTH, np.float32), np.zeros(WIDTH, np.float32)))
    return graph.serialised([graph.joined(tapped, 2)])


def _embedded(graph: Graph, tensors: Tensors) -> str:
    weight = tensors["embeddings.patch_embeddings.projection.weight"].transpose(2, 3, 1, 0) / DEVIATION[:, None]
    bias = tensors["embeddings.patch_embeddings.projection.bias"] - (weight * MEAN[:, None]).sum(axis=(0, 1, 2))
    patches = graph.add("Transpose", INPUT, perm=[0, 2, 1, 3])
    flat = graph.add("Reshape", patches, [1, -1, 3 * PATCH**2])
    tokens = graph.add("MatMul", flat, weight.reshape(-1, WIDTH).astype(np.float32))

    positions = tensors["embeddings.position_embeddings"]
    trained = (positions[:, 1:] + bias).reshape(1, TRAINED_SIDE, TRAINED_SIDE, WIDTH).astype(np.float32)
    size = graph.add("Concat", [1], graph.add("Gather", graph.add("Shape", patches), [0, 1]), [WIDTH], axis=0)
    resized = graph.add("Resize", trained, "", "", size, mode=b"linear")
    tokens = graph.add("Add", tokens, graph.add("Reshape", resized, [1, -1, WIDTH]))
    return graph.add("Concat", tensors["embeddings.cls_token"] + positions[:, :1], tokens, axis=1)


def _block(graph: Graph, tokens: str, tensors: Tensors) -> str:
    def linear(source: str, name: str, scale: np.ndarray | float = 1.0) -> str:
        weight, bias = tensors[f"{name}.weight"].T * scale, tensors[f"{name}.bias"] * scale
        step = np.abs(weight).max(axis=0) / LARGEST_WEIGHT + np.float32(1e-12)
        whole, zero = np.rint(weight / step).astype(np.int8), np.zeros(len(step), np.int8)
        return graph.add("DynamicQuantizeMatMul", source, whole, step, zero, bias, domain=RUNTIME)

    normalised = _normalised(graph, tokens, tensors["norm1.weight"], tensors["norm1.bias"])
    parts = (linear(normalised, f"attention.attention.{name}") for name in ("query", "key", "value"))
    attended = graph.add("MultiHeadAttention", *parts, domain=RUNTIME, num_heads=HEADS)
    tokens = graph.add("Add", tokens, linear(attended, "attention.output.dense", tensors["layer_scale1.lambda1"]))
    normalised = _normalised(graph, tokens, tensors["norm2.weight"], tensors["norm2.bias"])
    hidden = graph.add("Gelu", linear(normalised, "mlp.fc1"), domain=RUNTIME)
    return graph.add("Add", tokens, linear(hidden, "mlp.fc2", tensors["layer_scale2.lambda1"]))


def _normalised(graph: Graph, tokens: str, weight: np.ndarray, bias: np.ndarray) -> str:
    return graph.add("LayerNormalization", tokens, weight, bias, epsilon=1e-6)
