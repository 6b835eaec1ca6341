"""The pretrained image encoder: fetching it once, and running it."""

import hashlib
import os
import tempfile
from pathlib import Path

import cv2
import numpy as np
from safetensors.numpy import load_file

from dc_ros.completion.layers import INPUT
from dc_ros.completion.runtime import open_session
from dc_ros.files import replacing
from dc_ros.vision.dinov2 import PATCH, encoder_graph

MODEL, WEIGHTS = "facebook/dinov2-small", "model.safetensors"
WEIGHTS_SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
FILE = "dinov2-small-int8-1.onnx"  # the number changes with the graph
CHECKSUM = f"{FILE}.sha256"


def default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "dc_ros", "encoder")


def read_graph(folder: Path) -> bytes:
    """Raises a ValueError that names the fix."""
    fix = "Run dc-ros prepare" + ("" if folder == default_folder() else f" --encoder {folder}")
    try:
        graph, checksum = (folder / FILE).read_bytes(), (folder / CHECKSUM).read_bytes()
    except OSError as error:
        raise ValueError(f"the image encoder cannot be read from {folder} ({error.strerror}). {fix}") from error
    if hashlib.sha256(graph).hexdigest().encode() != checksum.strip():
        raise ValueError(f"the image encoder in {folder} is damaged. {fix}")
    return graph


def is_ready(folder: Path) -> bool:
    try:
        return bool(read_graph(folder))
    except ValueError:
        return False


def fetch(folder: Path) -> None:
    """The only use of the network in the package."""
    from huggingface_hub import hf_hub_download

    with tempfile.TemporaryDirectory() as scratch:
        try:
            weights = hf_hub_download(MODEL, WEIGHTS, local_dir=scratch)
        except Exception as error:  # the hub's errors, and those of its HTTP library, have no common base
            advice = f"Without a network, copy its {WEIGHTS} here and pass it as --weights"
            raise OSError(f"{MODEL} could not be fetched from the model hub: {error} {advice}") from error
        convert(Path(weights), folder)


def convert(weights: Path, folder: Path) -> None:
    if hashlib.sha256(weights.read_bytes()).hexdigest() != WEIGHTS_SHA256:
        raise ValueError(f"{weights.name} is not the {WEIGHTS} of {MODEL} that the head was trained on")
    graph = encoder_graph(load_file(weights))
    for name, content in ((FILE, graph), (CHECKSUM, f"{hashlib.sha256(graph).hexdigest()}\n".encode())):
        with replacing(folder / name) as temporary:
            temporary.write_bytes(content)


class Encoder:
    def __init__(self, folder: Path) -> None:
        self._session = open_session(read_graph(folder), 1)

    def __call__(self, rgb: np.ndarray, rows: int, columns: int) -> np.ndarray:
        """Float32 [rows, columns, features]."""
        resized = cv2.resize(rgb, (columns * PATCH, rows * PATCH), interpolation=cv2.INTER_AREA)
        (tokens,) = self._session.run(None, {INPUT: resized.reshape(rows, PATCH, columns, -1).astype(np.float32)})
        return tokens[0, 1:].reshape(rows, columns, -1)
