import itertools
import socket
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

pytest.importorskip("tensorboard")

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dc_ros import DepthCompleter
from dc_ros.cli import main
from dc_ros.evaluation.held_out import recorded_sweeps
from dc_ros.learning import adaptation, losses, samples, training
from dc_ros.learning.learner import Learner
from dc_ros.networks import weights
from dc_ros.recordings.replay import Replay
from dc_ros.sim.drive import SimulatedDrive
from dc_ros.sim.frames import RealSweep, random_frames
from dc_ros.stream.settings import Settings

SMALL = "steps: 6\nbatch: 2\ncrop: [32, 48]\npool: 24\nreuse: 0.5\nlearning_rate: 1e-3\n"


@pytest.fixture
def train(tmp_path):
    (tmp_path / "recipe.yaml").write_text(SMALL)
    return ["train", "--model", "tiny", "--device", "cpu", "--recipe", str(tmp_path / "recipe.yaml"), "--output"]


def tensors(path):
    return torch.cat([tensor.flatten().float() for tensor in weights.load(path).model.state_dict().values()])


def test_an_interrupted_run_resumes_to_the_same_weights(train, tmp_path, monkeypatch, caplog):
    assert main([*train, str(tmp_path / "whole")]) == 0
    step, calls = Learner.step, []

    def interrupted(self, batch, progress):
        calls.append(progress)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return step(self, batch, progress)

    monkeypatch.setattr(training, "CHECKPOINT_S", 0)
    monkeypatch.setattr(Learner, "step", interrupted)
    assert main([*train, str(tmp_path / "parts")]) == 130
    assert main([*train, str(tmp_path / "parts"), "--seed", "5"]) == 1 and "another recipe" in caplog.text
    assert main([*train, str(tmp_path / "parts")]) == 0 and len(calls) == 7
    assert torch.equal(tensors(tmp_path / "whole"), tensors(tmp_path / "parts"))
    tags = EventAccumulator(str(tmp_path / "whole.run")).Reload().Tags()
    assert "loss/rmse" in tags["scalars"] and tags["images"] and weights.load(tmp_path / "whole").recipe["steps"] == 6


def test_two_processes_under_torchrun(train, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    subprocess.run([*torchrun, "-m", "dc_ros", *train, tmp_path / "two"], check=True, timeout=300)
    assert main([*train, str(tmp_path / "one")]) == 0
    assert (
        tensors(tmp_path / "two") - tensors(tmp_path / "one")
    ).abs().median() > 1e-4  # the second rank's data counted


def test_training_uses_the_models_own_cells(train, tmp_path, monkeypatch):
    asked, prepare = set(), samples.prepare
    monkeypatch.setattr(samples, "prepare", lambda *given: asked.add(given[1].cells_per_radian) or prepare(*given))
    assert main([*train, str(tmp_path / "w"), "--steps", "1"]) == 0 and asked == {260}


def test_every_loss_trains_together(train, tmp_path):
    assert main([*train, str(tmp_path / "w"), *(f"--loss={name}=0.1" for name in losses.NAMES)]) == 0
    assert set(weights.load(tmp_path / "w").recipe["losses"]) == set(losses.NAMES)


def test_the_simulator_is_seeded_and_its_returns_lie_on_its_surfaces():
    first, again = (list(random_frames(np.random.default_rng(1))) for _ in range(2))
    assert all(
        np.array_equal(a.rgb, b.rgb) and np.array_equal(a.sparse, b.sparse) for a, b in zip(first, again, strict=True)
    )
    for frame in first:
        assert np.median(np.abs(frame.sparse / frame.truth - 1)[frame.sparse > 0]) < 0.03


def test_the_simulator_copies_a_real_lidar():
    up, rng = np.linspace(-0.4, 0.5, 400), np.random.default_rng(3)
    fan = 7 * np.stack([0 * up + 0.15, up, 0 * up + 1], axis=1)  # one upright line, right of the optical axis
    sweep = RealSweep(fan, np.zeros(400, int), np.zeros(3))
    frames = [frame for _ in range(2) for frame in random_frames(rng, like=sweep)]
    assert len(frames) >= 4
    for frame in frames:
        across = (np.nonzero(frame.sparse)[1] - frame.K[0, 2]) / frame.K[0, 0]
        assert np.abs(across - 0.15).max() < 0.08
        assert np.median(np.abs(frame.sparse / frame.truth - 1)[frame.sparse > 0]) < 0.03
    assert not list(random_frames(rng, like=sweep._replace(points=fan[:0], ring=sweep.ring[:0])))


def test_adapting_keeps_data_apart_and_writes_only_what_is_better(street, tmp_path, monkeypatch):
    sweeps = list(recorded_sweeps(Replay(street, Settings())))
    parts = adaptation.split(sweeps)
    assert max(s.stamp_s for s in parts.training) < min(s.stamp_s for s in parts.validation)

    spoilt = weights.load("tiny")
    spoilt.model.context.bias.data[40:44] += 5  # 10 % too far everywhere
    weights.save(spoilt, tmp_path / "spoilt")
    ticks = itertools.count(step=0.25)  # so that it takes 36 steps, however busy the machine is
    monkeypatch.setattr(adaptation, "time", SimpleNamespace(monotonic=lambda: next(ticks)))
    adapt = ["adapt", street.save(tmp_path / "bag"), "--minutes", "0.15", "--output"]
    assert main([*adapt, str(tmp_path / "better"), "--model", str(tmp_path / "spoilt")]) == 0
    assert DepthCompleter(tmp_path / "better").parameters
    monkeypatch.setattr(adaptation, "fine_tune", lambda *_: 0)
    assert main([*adapt, str(tmp_path / "same")]) == 1 and not (tmp_path / "same").exists()


def test_neighbouring_sweeps_add_true_depth(street):
    sweeps = list(recorded_sweeps(Replay(street, Settings())))
    own, around = sweeps[5], [sweep for sweep in sweeps if sweeps[5].is_near(sweep)]
    frame, truth = (
        own.held_out(own.ring >= 0, around),
        SimulatedDrive(frames=10, size=(480, 200), focal=380).render(int(own.name))[1],
    )
    error = np.abs(frame.truth / truth - 1)[frame.truth > 0]
    assert len(error) > 2 * np.count_nonzero(frame.sparse) and np.mean(error < 0.05) > 0.9


def test_tuning_for_a_history_leaves_a_single_frame_as_it_was(train, tmp_path):
    assert main([*train, str(tmp_path / "w"), "--start", "tiny"]) == 0
    frame = next(random_frames(np.random.default_rng(4)))
    before, after = (DepthCompleter(model, precision="fp32") for model in ("tiny", tmp_path / "w"))
    single = frame.rgb, frame.sparse, frame.K, frame.lidar_origin
    assert np.array_equal(before.complete(*single).depth, after.complete(*single).depth)
    whole = *single, frame.past, frame.previous
    assert not np.array_equal(before.complete(*whole).depth, after.complete(*whole).depth)
    assert main([*train, str(tmp_path / "other"), "--start", "base"]) == 1


def test_adapting_shows_earlier_sweeps_as_the_past_and_holds_them_out_of_the_truth(street):
    sweeps, rng = list(recorded_sweeps(Replay(street, Settings()))), np.random.default_rng(0)
    drive = SimulatedDrive(frames=10, size=(480, 200), focal=380)
    frames = [frame for _ in range(12) for frame in adaptation.SelfSupervised(sweeps)(rng) if frame.past]
    assert len(frames) >= 3
    for frame in frames[:3]:
        truth = drive.render(int(frame.name))[1]
        assert np.median(np.abs(frame.past.depth / truth.take(frame.past.pixels) - 1)) < 0.02
        assert frame.previous.previous_from_camera[:3, 3] == pytest.approx((0, 0, 0.6), abs=0.01)
        assert np.mean(frame.truth.take(frame.past.pixels) == frame.past.depth) < 0.01
