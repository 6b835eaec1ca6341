"""Which runtime serves a model. torch is imported only for what ONNX Runtime does not run."""

from importlib import import_module
from pathlib import Path
from typing import Any

from dc_ros.completion import weights_file
from dc_ros.completion.morphological import Morphological
from dc_ros.completion.network import Network
from dc_ros.completion.runtime import Exported, Guided
from dc_ros.imports import extra_for

PRECISIONS = ("auto", "int8", "fp32", "bf16", "fp16")


def load_network(model: Any, device: str, precision: str, threads: int) -> Network:
    if precision not in PRECISIONS:
        raise ValueError(f"precision is '{precision}'; it must be one of {', '.join(PRECISIONS)}")
    if device not in ("auto", "cpu") and not device.startswith("cuda"):
        raise ValueError(f"device is '{device}'; it must be auto, cpu, cuda or cuda:N")
    if model == "morphological":
        return Morphological()
    if not isinstance(model, str | Path):
        return _on_torch(model, device, precision, threads, "a torch module")
    path, on_cpu = weights_file.locate(model), device in ("auto", "cpu")
    with weights_file.blamed(path):
        if path.suffix == ".onnx":
            if not on_cpu or precision not in ("auto", "fp32"):
                raise ValueError("an ONNX file runs on the CPU in fp32; give the weights that it was exported from")
            return Exported(path, threads)
        weights = weights_file.read(path)
        family = weights.architecture["family"]
        if family == "guided" and on_cpu and precision in ("auto", "int8", "fp32"):
            return Guided(weights, "fp32" if precision == "fp32" else "int8", threads)
    need = f"family {family}" if family != "guided" else f"precision {precision}" if on_cpu else f"device {device}"
    return _on_torch(path, device, precision, threads, need)


def _on_torch(model: Any, device: str, precision: str, threads: int, need: str) -> Network:
    if precision == "int8":
        raise ValueError(f"int8 runs base, tiny and weights files of their kind on the CPU, and not {need}")
    try:
        backend = import_module("dc_ros.networks.backend")
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise ValueError(f"{need} {extra_for('torch')}") from error
    return backend.TorchNetwork(model, device, precision, threads)
