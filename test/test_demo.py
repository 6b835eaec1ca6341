"""The demo of the default source, which shows a room beside the street. test_offline.py has that of a bag."""

import cv2
import numpy as np
import pytest

from dc_ros.cli import demo, main, options
from dc_ros.geometry.rigid import apply
from dc_ros.sim.drive import PERIOD_NS, START_NS, SimulatedDrive
from dc_ros.sim.living_room import CARTON_AT, living_room_drive
from dc_ros.stream import pictures
from dc_ros.vision.encoder import default_folder, is_ready

NEEDS_ENCODER = pytest.mark.skipif(not is_ready(default_folder()), reason="needs the encoder: run dc-ros prepare")
ROOM_HEIGHT, ROOM_WIDTH = 352, 468
CARTON, NEAR_FLOOR = np.s_[185:275, 140:280], np.s_[310:, :]  # in a panel of the room


def test_no_beam_hits_the_carton_or_the_floor_around_it():
    drive = living_room_drive()
    for stamp_ns in START_NS + PERIOD_NS * np.arange(drive.frames):
        rows = drive.sweep(stamp_ns)
        pose = drive.world_from_base(stamp_ns) @ drive.base_from_lidar
        points = apply(pose, np.column_stack([rows["x"], rows["y"], rows["z"]]))
        assert np.linalg.norm(points[points[:, 2] < 1, :2] - CARTON_AT, axis=1).min() > 0.7


@pytest.mark.parametrize(
    ("encoder", "words"),
    [pytest.param("auto", "cyan", marks=NEEDS_ENCODER), ("none", "encoder is none"), ("missing", "dc-ros prepare")],
)
def test_the_room_is_beside_the_street(encoder, words, tmp_path, monkeypatch, capsys):
    # A short and narrow street, without the node, to save time.
    street = SimulatedDrive(frames=3, size=(200, ROOM_HEIGHT), focal=380)
    monkeypatch.setattr(options, "open_recording", lambda source: street)
    monkeypatch.setattr(demo, "find_spec", lambda name: None)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.yaml").write_text(f"/**:\n  ros__parameters:\n    encoder: {encoder}\n    threads: 1\n")
    assert main(["demo", "--params-file", "p.yaml"]) == 0
    said = capsys.readouterr().out
    assert "error in the street: RMSE" in said and "error in the room: RMSE" in said and words in said

    room = cv2.imread("demo.png")[:, 400 + pictures.GAP :, ::-1]
    assert room.shape == (2 * ROOM_HEIGHT, 2 * ROOM_WIDTH, 3)
    image, trusted = room[:ROOM_HEIGHT, :ROOM_WIDTH], room[ROOM_HEIGHT:, :ROOM_WIDTH]
    assert (image[CARTON] == pictures.MARK).all(axis=-1).any() == (encoder == "auto")
    assert (trusted[NEAR_FLOOR].any(axis=-1).mean() > 0.5) == (encoder == "auto")
