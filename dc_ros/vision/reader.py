"""The encoder and its head, as the parameter `encoder` names them."""

from functools import cache
from pathlib import Path

import numpy as np

from dc_ros.files import user_path
from dc_ros.vision.cues import NODES
from dc_ros.vision.encoder import Encoder, default_folder
from dc_ros.vision.head import Head
from dc_ros.vision.view import View


class Reader:
    def __init__(self, folder: Path) -> None:
        self._encoder, self.head = Encoder(folder), Head()

    def features(self, view: View) -> np.ndarray:
        return self._encoder(view.rgb, view.shape[0] // NODES, view.shape[1] // NODES)


def open_reader(encoder: str) -> Reader | None:
    """None for `none`. It is a ValueError, which names the fix, if the encoder is missing or damaged."""
    return None if encoder == "none" else _opened(default_folder() if encoder == "auto" else user_path(encoder))


@cache
def _opened(folder: Path) -> Reader:
    return Reader(folder)
