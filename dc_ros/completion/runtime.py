"""Networks on ONNX Runtime: guided weights in int8 or fp32, and exported files."""

from functools import cached_property
from pathlib import Path

import numpy as np
import onnxruntime

from dc_ros.completion import graphs, weights_file
from dc_ros.completion.blend import blend_blocks
from dc_ros.completion.features import FEATURES, SINGLE, STEP, ZERO
from dc_ros.completion.graphs import Coding
from dc_ros.completion.inputs import Reader, all_codes, all_features
from dc_ros.completion.layers import HEAD, INPUT, Layer, guided_layers
from dc_ros.completion.network import Estimate, Network
from dc_ros.completion.prefill import CELLS_PER_RADIAN, Grid
from dc_ros.completion.weights_file import WeightsFile
from dc_ros.kernels import F

# Crops of simulated frames side by side, as bytes [features, rows, columns], without a history and with one.
# tools/make_sample.py writes it.
SAMPLE = weights_file.SHIPPED / "sample.npz"


def open_session(model: bytes, threads: int, once: bool = False) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    # Its threads spin between layers, but not between frames, when the kernels and the robot need the cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # The rows of a grid vary from frame to frame, and a plan of memory would be kept for each size.
    options.enable_mem_pattern = False
    options.enable_cpu_mem_arena = not once
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


class Guided(Network):
    """A frame without a history runs on a graph that lacks those inputs, and so does not pay for them."""

    def __init__(self, weights: WeightsFile, precision: str, threads: int) -> None:
        self.precision, self.parameters, self._threads = precision, weights.parameters, threads
        self.reader = reader_for(weights.architecture)._replace(coded=precision == "int8")
        self._weights, self._single = weights, self._open(weights, SINGLE)

    def __call__(self, grid: Grid) -> Estimate:
        session, coding = self._with_history if grid.history.size else self._single
        if coding:
            (head,) = session.run(
                None, {INPUT: (all_codes(grid, self._threads) if grid.history.size else grid.codes)[None]}
            )
            return Estimate(
                *blend_blocks(head[0], grid.features, grid.history, self._threads, coding.step, coding.zero)
            )
        (head,) = session.run(None, {INPUT: _blocks(all_features(grid) if grid.history.size else grid.features)})
        return Estimate(*blend_blocks(head[0], grid.features, grid.history, self._threads))

    @cached_property
    def _with_history(self) -> tuple[onnxruntime.InferenceSession, Coding | None]:
        return self._open(self._weights, FEATURES)

    def _open(self, weights: WeightsFile, features: int) -> tuple[onnxruntime.InferenceSession, Coding | None]:
        """A session that reads so many features, and the coding of its head if that is in bytes."""
        layers = guided_layers(weights.tensors, weights.architecture["depths"], features)
        if not self.reader.coded:
            return open_session(graphs.float_graph(layers), self._threads), None
        codings = measured_codings(layers, features)
        return open_session(graphs.int8_graph(layers, codings), self._threads), codings[HEAD]


def reader_for(architecture: dict) -> Reader:
    return Reader(architecture.get("cells_per_radian", CELLS_PER_RADIAN), architecture.get("history", False))


def measured_codings(layers: list[Layer], features: int = FEATURES) -> dict[str, Coding]:
    """Bytes for each layer that span what it gives on the sample, in fp32."""
    names = [layer.name for layer in layers]
    sample = _blocks((np.load(SAMPLE)["single" if features == SINGLE else "history"].astype(F) - ZERO) * F(STEP))
    outputs = open_session(graphs.float_graph(layers, names), 1, once=True).run(None, {INPUT: sample})
    codings = {INPUT: Coding(STEP, ZERO, sample.mean((0, 2, 3)))}
    for name, values in zip(names, outputs, strict=True):
        mean = values.mean((0, 2, 3))
        if name == HEAD:  # a range for each channel, shared by a block's four cells
            values = values.reshape(values.shape[1] // 4, -1)
            low, high = values.min(1).repeat(4), values.max(1).repeat(4)
        else:
            low, high = values.min(), values.max()
        low, high = np.minimum(low, 0), np.maximum(high, 1e-3)
        step = (high - low) / 255
        if not np.isfinite(step).all():
            raise ValueError(f"its weights overflow, in layer {name}")
        codings[name] = Coding(step, np.rint(-low / step), mean)
    return codings


def _blocks(planes: np.ndarray) -> np.ndarray:
    """[channels, rows, columns] to [1, 4 * channels, rows / 2, columns / 2]"""
    corners = [planes[:, down::2, right::2] for down in (0, 1) for right in (0, 1)]
    return np.stack(corners, axis=1).reshape(1, -1, *corners[0].shape[1:])


class Exported(Network):
    """What `dc-ros export` wrote."""

    def __init__(self, path: Path, threads: int) -> None:
        try:
            self._session = open_session(path.read_bytes(), threads)
        except Exception as error:  # ONNX Runtime's errors have no base class of their own
            raise ValueError(f"it is damaged or is not an ONNX file: {error}") from error
        header = self._session.get_modelmeta().custom_metadata_map
        if "dc_ros_format" not in header:
            raise ValueError("it has no dc_ros metadata; write it again with dc-ros export")
        self.reader = reader_for(weights_file.architecture_in(header))
        self.parameters = int(header.get("parameters", 0))

    def __call__(self, grid: Grid) -> Estimate:
        offered = {
            "features": all_features(grid)[None],
            "reference": grid.reference[None, None],
            "camera": grid.camera[None],
        }
        outputs = self._session.run(None, {given.name: offered[given.name] for given in self._session.get_inputs()})
        return Estimate(*(output[0, 0] for output in outputs))
