"""Reading a weights file, without torch. Nothing is built from a header until its tensors bear it out.

The file is safetensors, so loading runs no code. It holds the float16 tensors of the training-time model, and the
header keys `dc_ros_format`, `architecture` and `recipe`, the last two as JSON. Format 2 gave the guided network the
features of a history and one more output. A format-1 file is padded to that as it is read, and gives what it gave.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors

from dc_ros.files import user_path

FORMAT = "2"
SHIPPED = Path(__file__).parent / "shipped"
CHANNELS = {"1": (24, 52), "2": (32, 56)}  # a guided model's, in and out, in each format

MOST_LEVELS, MOST_WIDTH, MOST_DEPTH, CELLS_PER_RADIAN = 8, 1024, 16, (50, 5000)

Shapes = dict[str, tuple[int, ...]]


class WeightsFile(NamedTuple):
    tensors: dict[str, np.ndarray]
    architecture: dict[str, Any]
    recipe: dict[str, Any]

    @property
    def parameters(self) -> int:
        """The count of trained numbers, which a batch norm's statistics are not."""
        statistics = ("running_mean", "running_var", "num_batches_tracked")
        return sum(tensor.size for name, tensor in self.tensors.items() if not name.endswith(statistics))


def locate(model: str | Path) -> Path:
    """A shipped model by name, or a file."""
    path = SHIPPED / f"{model}.safetensors" if model in ("base", "tiny") else user_path(str(model))
    if not path.is_file():
        raise ValueError(f"model '{model}' is no weights file, and not one of base, tiny and morphological")
    return path


@contextmanager
def blamed(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path} cannot be loaded: {error}") from error


def read(path: Path) -> WeightsFile:
    """A family's tensors are left to `check_shapes`: its name alone sets its size, so it is safe to build."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            architecture, recipe = architecture_in(header), _mapping(header, "recipe")
            version = header["dc_ros_format"]
            parts = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118  (it is no dict)
            if architecture["family"] == "guided":
                shapes = {name: tuple(part.get_shape()) for name, part in parts.items()}
                check_shapes(shapes, guided_shapes(architecture["widths"], architecture["depths"], version))
            for name, part in parts.items():
                if part.get_dtype() not in (("I64",) if name.endswith("num_batches_tracked") else ("F16", "F32")):
                    raise ValueError(f"its tensor {name} cannot have type {part.get_dtype()}")
            tensors = {name: file.get_tensor(name) for name in parts}
    except safetensors.SafetensorError as error:
        raise ValueError(f"it is damaged or is not a dc_ros weights file: {error}") from error
    for name, tensor in tensors.items():
        if not np.isfinite(tensor).all():
            raise ValueError(f"it holds weights that are not finite, in {name}")
        if name.endswith("running_var") and (tensor < 0).any():
            raise ValueError(f"it holds a negative variance, in {name}")
    if architecture["family"] == "guided" and version == "1":
        tensors |= _padded(tensors)
    return WeightsFile(tensors, architecture, recipe)


def _padded(old: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    inputs, outputs = np.subtract(CHANNELS["2"], CHANNELS["1"])
    more = {"stem.weight": (0, inputs), "local.weight": (outputs, inputs), "context.weight": (outputs, 0)}
    new = {name: np.pad(old[name], ((0, rows), (0, columns), (0, 0), (0, 0))) for name, (rows, columns) in more.items()}
    return new | {"context.bias": np.pad(old["context.bias"], (0, outputs))}


def architecture_in(header: dict[str, str]) -> dict[str, Any]:
    if "dc_ros_format" not in header:
        raise ValueError("it is not a dc_ros weights file: its header has no dc_ros_format")
    if header["dc_ros_format"] not in CHANNELS:
        raise ValueError(f"it has weights format {header['dc_ros_format']:.20}; this release reads 1 to {FORMAT}")
    architecture = _mapping(header, "architecture")
    _check_architecture(architecture)
    return architecture


def check_shapes(found: Shapes, expected: Shapes) -> None:
    for name in expected | found:
        if found.get(name) != expected.get(name):
            raise ValueError(
                f"it does not hold the architecture that its header names: "
                f"tensor {name} is {found.get(name, 'absent')}, and should be {expected.get(name, 'absent')}"
            )


def guided_shapes(widths: list[int], depths: list[int], version: str = FORMAT) -> Shapes:
    features, head = CHANNELS[version]
    shapes: Shapes = {"local.weight": (head, features, 2, 2)}

    def biased(name: str, inputs: int, outputs: int, size: int) -> None:
        shapes[f"{name}.weight"], shapes[f"{name}.bias"] = (outputs, inputs, size, size), (outputs,)

    def normalised(name: str, inputs: int, outputs: int) -> None:
        shapes[f"{name}.conv.weight"], shapes[f"{name}.norm.num_batches_tracked"] = (outputs, inputs, 3, 3), ()
        shapes.update({f"{name}.norm.{part}": (outputs,) for part in ("weight", "bias", "running_mean", "running_var")})

    biased("stem", features, widths[0], 2)
    biased("context", widths[0], head, 1)
    for level, (width, depth) in enumerate(zip(widths, depths, strict=True)):
        strided = [widths[level - 1]] if level else []
        for index, inputs in enumerate(strided + [width] * depth):
            normalised(f"encoder.{level}.{index}", inputs, width)
    for level, (fine, coarse) in enumerate(pairwise(widths)):
        biased(f"narrow.{level}", coarse, fine, 1)
        normalised(f"decoder.{level}", fine, fine)
    return shapes


def _mapping(header: dict[str, str], key: str) -> dict[str, Any]:
    try:
        value = json.loads(header.get(key, "null"))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"its header's {key} is not JSON") from error
    if not isinstance(value, dict):
        raise ValueError(f"its header's {key} is missing, or is not a JSON object")
    return value


def _check_architecture(architecture: dict[str, Any]) -> None:
    def require(holds: bool, key: str, rule: str) -> None:
        if not holds:
            raise ValueError(f"its architecture's {key} is {architecture.get(key)!r:.60}; it must be {rule}")

    family = architecture.get("family")
    require(isinstance(family, str), "family", "a name")
    known = ("family", "widths", "depths", "cells_per_radian", "history") if family == "guided" else ("family",)
    for key in architecture:
        require(key in known, key, "left out")
    if family != "guided":
        return
    for key, least, most in (("widths", 1, MOST_WIDTH), ("depths", 0, MOST_DEPTH)):
        values = architecture.get(key)
        listed = values if isinstance(values, list) else []
        fit = 1 <= len(listed) <= MOST_LEVELS and all(type(n) is int and least <= n <= most for n in listed)
        require(fit, key, f"1 to {MOST_LEVELS} whole numbers from {least} to {most}")
    require(len(architecture["depths"]) == len(architecture["widths"]), "depths", "as long as widths")
    require(isinstance(architecture.get("history", False), bool), "history", "true or false")
    if "cells_per_radian" in architecture:
        density, (least, most) = architecture["cells_per_radian"], CELLS_PER_RADIAN
        require(type(density) in (int, float) and least <= density <= most, "cells_per_radian", f"{least} to {most}")
