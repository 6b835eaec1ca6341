"""Meshes and textures from Sweet Home 3D's furniture libraries, as Debian's sweethome3d-furniture installs them."""

import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

import cv2
import numpy as np

from dc_ros.files import replacing
from dc_ros.sim import textures
from dc_ros.sim.raycast import hierarchy
from dc_ros.sim.scene import Mesh

MOST_TRIANGLES, LARGEST_FILE = 4000, 5_000_000
PLANKS = 60


class Piece(NamedTuple):
    size: np.ndarray  # metres
    mesh: Mesh
    parts: np.ndarray  # each triangle's material, as a number


class Furniture(NamedTuple):
    pieces: list[Piece]
    atlas: np.ndarray  # the simulator's own textures, and then those of the furniture


def load(path: Path) -> Furniture:
    """What `digest` wrote."""
    stored, pieces, rng = dict(np.load(path)), [], np.random.default_rng(0)
    split = (np.split(stored[name], np.cumsum(stored["counts"])[:-1]) for name in ("corners", "colours"))
    for size, corners, colours in zip(stored["sizes"], *split, strict=True):
        corners = corners / np.float32(127.5) - 1
        links = hierarchy(np.hstack([corners.min(axis=1), corners.max(axis=1)]) * np.tile(size, 2))
        parts = np.unique(colours @ [1, 2**8, 2**16], return_inverse=True)[1]
        pieces.append(Piece(size, Mesh(corners, (colours / np.float32(255)) ** 2, links), parts))
    tiles = list(stored["tiles"].astype(np.float32))
    tiles += [textures.planks(rng, tiles[index]) for index in rng.integers(len(tiles), size=PLANKS)]
    return Furniture(pieces, np.concatenate([textures.atlas(), textures.pyramids_of(tiles)]))


def digest(folder: Path, path: Path) -> None:
    """Reads the folder's .sh3f libraries, which takes minutes, and stores what the simulator needs of them."""
    sizes, corners, colours, tiles = [], [], [], dict[bytes, np.ndarray]()
    for file in sorted(folder.glob("*.sh3f")):
        with ZipFile(file) as library:
            for model, size in _catalogue(library):
                triangles, tints = _read_obj(library, model)
                triangles, kept = _simplified(triangles, size)
                sizes.append(size)
                corners.append(triangles)
                colours.append(tints[kept])
            for name in library.namelist():
                if name.endswith(".jpg") and min((image := _image(library, name)).shape[:2]) >= 128:
                    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
                    tile = cv2.resize(grey, (textures.SIZE,) * 2, interpolation=cv2.INTER_AREA)
                    tiles |= {tile.tobytes(): tile} if tile.std() > 6 else {}
    if not sizes:
        raise ValueError(f"{folder} holds no .sh3f library. Install Debian's sweethome3d-furniture")
    with replacing(path) as temporary, temporary.open("wb") as output:
        counts, joined = [len(each) for each in corners], (np.concatenate(each) for each in (corners, colours))
        arrays = dict(zip(("corners", "colours"), joined, strict=True))
        np.savez_compressed(output, sizes=np.array(sizes, "f4"), counts=counts, tiles=list(tiles.values()), **arrays)  # type: ignore[arg-type]


def _catalogue(library: ZipFile) -> Iterator[tuple[str, np.ndarray]]:
    """The upright pieces that can stand on a floor, and their sizes."""
    text = library.read("PluginFurnitureCatalog.properties").decode("latin-1")
    values = dict(re.findall(r"^(\w+#\d+)=(.*?)\s*$", text, re.MULTILINE))
    for number in re.findall(r"^model#(\d+)", text, re.MULTILINE):
        model = values[f"model#{number}"].lstrip("/")
        size = np.array([float(values[f"{side}#{number}"]) for side in ("width", "depth", "height")]) / 100
        if (
            f"modelRotation#{number}" not in values
            and size.max() < 4
            and library.getinfo(model).file_size < LARGEST_FILE
        ):
            yield model, size.clip(min=0.005)


def _read_obj(library: ZipFile, model: str) -> tuple[np.ndarray, np.ndarray]:
    """Triangles with z up, and the colour of each."""
    vertices: list[list[str]] = []
    faces, colours, palette, colour = [], [], {}, (128.0, 128.0, 128.0)
    for key, *words in _lines(library, model):
        if key == "v":
            vertices.append(words[:3])
        elif key == "f":
            ring = [
                index - 1 if index > 0 else len(vertices) + index for index in (int(w.split("/")[0]) for w in words)
            ]
            faces += [(ring[0], *pair) for pair in pairwise(ring[1:])]
            colours += [colour] * (len(ring) - 2)
        elif key == "mtllib":
            palette = _read_mtl(library, posixpath.join(posixpath.dirname(model), " ".join(words)))
        elif key == "usemtl":
            colour = palette.get(" ".join(words), colour)
    upright = np.array(vertices, np.float32)[:, [0, 2, 1]] * (1, -1, 1)
    return upright[np.array(faces)], np.array(colours).clip(0, 255).astype(np.uint8)


def _read_mtl(library: ZipFile, path: str) -> dict[str, tuple]:
    """A texture counts as its mean colour."""
    palette, name, present = {}, "", set(library.namelist())
    for key, *words in _lines(library, path) if path in present else ():
        if key == "newmtl":
            name = " ".join(words)
        elif key == "Kd":
            palette[name] = tuple(255 * float(word) for word in words[:3])
        elif key == "map_Kd" and (image := posixpath.join(posixpath.dirname(path), " ".join(words))) in present:
            palette[name] = cv2.mean(_image(library, image))[:3]
    return palette


def _lines(library: ZipFile, path: str) -> Iterator[list[str]]:
    return filter(None, map(str.split, library.read(path).decode("latin-1").splitlines()))


def _image(library: ZipFile, path: str) -> np.ndarray:
    return cv2.cvtColor(cv2.imdecode(np.frombuffer(library.read(path), np.uint8), cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)


def _simplified(triangles: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Corners as bytes, snapped to a grid that is coarse enough; and the indices of the triangles that are left."""
    low, high = triangles.min(axis=(0, 1)), triangles.max(axis=(0, 1))
    unit = (triangles - low) / (high - low + 1e-9)
    for steps in (255, 128, 80, 56, 40, 28):
        grid = np.ceil(steps * size / size.max())
        snapped = np.rint(np.rint(unit * grid) * 255 / grid).astype(np.uint8)
        keys = np.sort(snapped @ [1, 2**8, 2**16], axis=1)
        whole = np.flatnonzero(np.diff(keys, axis=1).all(axis=1))
        kept = np.sort(whole[np.unique(keys[whole], axis=0, return_index=True)[1]])
        if len(kept) <= MOST_TRIANGLES:
            break
    return snapped[kept], kept
