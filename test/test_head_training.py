"""The simulator's furniture, the frames that the encoder's head learns from, and its training."""

from zipfile import ZipFile

import cv2
import numpy as np
import pytest

from dc_ros.sim import furniture
from dc_ros.sim.keyframes import random_keyframes
from dc_ros.sim.raycast import World
from dc_ros.sim.scene import BOX, Material, Scene
from dc_ros.vision.cues import PLANE, RETURNS
from dc_ros.vision.head import FLOOR, Head

CORNERS = "".join(f"v {x} {y} {z}\n" for x in (0, 1) for y in (0, 1) for z in (0, 1))
FACES = "f 1 2 4 3\nf 5/1 6/1 8/1 7/1\nf 1 2 6 5\nf 3 4 8 7\nf 1 3 7 5\nf -7 -5 -1 -3\n"


@pytest.fixture(scope="module")
def cupboards(tmp_path_factory):
    folder, wood = tmp_path_factory.mktemp("furniture"), np.random.default_rng(0).integers(0, 255, (128, 128, 3), "u1")
    with ZipFile(folder / "own.sh3f", "w") as library:
        library.writestr(
            "PluginFurnitureCatalog.properties", "model#1=/a/a.obj\nwidth#1=80\ndepth#1=40\nheight#1=120\n"
        )
        library.writestr("a/a.obj", f"mtllib a.mtl\nusemtl red\n{CORNERS}{FACES}")
        library.writestr("a/a.mtl", "newmtl red\nKd 1 0 0\n")
        library.writestr("a/wood.jpg", cv2.imencode(".jpg", wood)[1].tobytes())
    furniture.digest(folder, folder / "digest.npz")
    return furniture.load(folder / "digest.npz")


def test_a_mesh_of_a_box_stops_the_rays_that_a_box_does(cupboards):
    ((size, mesh, _),), rng = cupboards.pieces, np.random.default_rng(0)
    assert size == pytest.approx((0.8, 0.4, 1.2)) and (mesh.tints == (1, 0, 0)).all()
    meshes, boxes = Scene(), Scene()
    for x, y, yaw in rng.uniform(-3, 3, (8, 3)):
        meshes.at(x, y, yaw).add_mesh(mesh, size, Material())
        boxes.at(x, y, yaw).add(BOX, (0, 0, 0.6), size, Material())
    rays = rng.normal((0, 0, -1), 1, (5000, 3))
    found, expected = (World(each).cast(np.array([0, 0, 2.0]), rays) for each in (meshes, boxes))
    assert (expected.solid >= 0).sum() > 300 and (found.solid == expected.solid).mean() > 0.999
    assert np.isclose(found.distance, expected.distance, rtol=1e-3).mean() > 0.999


def test_what_is_labelled_floor_lies_on_the_plane_and_the_returns_lie_on_the_truth(cupboards):
    rng, floor, returns = np.random.default_rng(0), [], []
    for frame in (frame for _ in range(12) for frame in random_keyframes(rng, cupboards, (4, 6))):
        cues, truth = frame.cues[0], np.log(frame.depth[0])
        floor += list((truth - cues[PLANE])[(frame.kinds[FLOOR] == 1) & (cues[PLANE + 1] > 0.4)])
        returns += list((truth - cues[RETURNS])[cues[RETURNS + 1] == 2])
    assert min(len(floor), len(returns)) > 1000
    assert np.percentile(np.abs(floor), 70) < 0.04 and np.percentile(np.abs(returns), 70) < 0.06


def test_a_head_learns_a_few_frames_and_is_exported_as_it_is(cupboards, tmp_path):
    torch = pytest.importorskip("torch")
    pytest.importorskip("onnxscript")
    from dc_ros.learning.head_network import HeadNetwork, export
    from dc_ros.learning.head_training import Sample, losses_of

    torch.manual_seed(0)
    rng, network = np.random.default_rng(1), HeadNetwork()
    rgb, cues, kinds, depth = map(np.array, zip(*random_keyframes(rng, cupboards, (4, 5)), strict=True))
    parts = rng.normal(size=(len(rgb), 4, 5, 768)), rgb, cues[:, 0], kinds, np.log(depth.clip(max=200))
    sample, optimiser = (
        Sample(*(torch.tensor(each).float() for each in parts)),
        torch.optim.Adam(network.parameters(), 3e-3),
    )
    history = []
    for _ in range(40):
        optimiser.zero_grad()
        history.append(losses_of(network(*sample[:3]), sample))
        history[-1].sum().backward()
        optimiser.step()
    assert (history[-1] < history[0]).all() and history[-1][0] < history[0][0] / 3

    export(network, tmp_path / "head.onnx")
    reading = Head(tmp_path / "head.onnx")(*(each[0].numpy() for each in sample[:3]))
    expected = network(*sample[:3])[0].detach()
    assert np.allclose(reading.kinds, expected[:4].softmax(0), atol=1e-3)
    assert np.allclose(reading.depth, expected[4].exp(), rtol=1e-2)
