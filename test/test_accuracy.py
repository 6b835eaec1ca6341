"""The shipped weights on real data. With -s, these print the figures of docs/model.md."""

import json

import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt
from support import RIGS, rig, serve

from dc_ros import DepthCompleter
from dc_ros.datasets import kitti_depth
from dc_ros.datasets.dataset import open_dataset
from dc_ros.evaluation.held_out import object_sweeps, sweep_of
from dc_ros.evaluation.metrics import errors
from dc_ros.recordings import pngs


@pytest.fixture(scope="module")
def kitti(data):
    dataset = open_dataset(data / "kitti_depth", "val")
    return [dataset.frame(index) for index in range(len(dataset.readers))]


@pytest.fixture(scope="module")
def peers(data):
    return json.loads((data / "kitti_depth" / "peers.json").read_text())


def nearest(frame):
    return frame.sparse[tuple(distance_transform_edt(frame.sparse == 0, return_indices=True)[1])]


def by(completer, dark=False):
    return lambda f: completer.complete(f.rgb * (not dark), f.sparse, f.K, f.lidar_origin).depth


def score(method, frames):
    rows = [errors(method(frame), frame.truth) for frame in frames]
    return np.mean([(row["rmse_mm"], row["mae_mm"]) for row in rows], axis=0)


@pytest.mark.parametrize(("lines", "night"), [(64, 1.0), (16, 0.82), (8, 0.6)])
def test_against_the_best_peer_by_day_and_by_night(kitti, peers, completer, lines, night):
    frames = [kitti_depth.with_lines(frame, lines) for frame in kitti]
    best = np.min([scores[str(lines)] for scores in peers.values()], axis=0)
    base, dark, tiny = (
        score(method, frames) for method in (by(completer), by(completer, True), by(DepthCompleter("tiny")))
    )
    exact = score(by(DepthCompleter(precision="fp32")), frames)
    print(
        f"{lines} lines: base {base.round()} {(base / best).round(2)}, "
        f"black {dark.round()} {(dark / best).round(2)}, fp32 {exact.round(1)}, tiny {tiny.round()}"
    )
    assert (base < best).all() and dark[0] < night * best[0] and abs(base[0] / exact[0] - 1) < 0.01
    assert (tiny < (peers["IP-Basic (fast)"]["64"] if lines == 64 else best)).all()


@pytest.mark.parametrize(("lines", "least_trusted", "most_wrong"), [(64, 0.92, 0.011), (16, 0.75, 0.02)])
def test_trust_and_sigma(kitti, completer, lines, least_trusted, most_wrong):
    frames = [kitti_depth.with_lines(frame, lines) for frame in kitti]
    parts = [[x[f.truth > 0] for x in (*completer.complete(f.rgb, f.sparse, f.K), f.truth)] for f in frames]
    depth, sigma, trusted, truth = (np.concatenate(column) for column in zip(*parts, strict=True))
    error = np.abs(depth - truth)
    wrong = np.mean((error > np.maximum(0.5, 0.05 * truth))[trusted])
    within = np.array([np.mean(error[fifth] <= 2 * sigma[fifth]) for fifth in np.array_split(np.argsort(sigma), 5)])
    print(
        f"{lines} lines: trusted {trusted.mean():.1%}, of which wrong {wrong:.2%}; within two sigma {within.round(3)}"
    )
    assert trusted.mean() >= least_trusted and wrong <= most_wrong and within.min() >= 0.88 and within.max() <= 0.99


def test_indoors_with_500_points(data, completer):
    from dc_ros.completion.frame import Frame

    frames, K = [], np.array([[521, 0, 325], [0, 521, 250], [0, 0, 1.0]])
    for number in (1, 2):
        rgb, truth = (
            pngs.read_rgb(data / f"indoor/tum/{number}.png"),
            pngs.read_depth(data / f"indoor/tum/{number}_depth.png", 5000),
        )
        for seed in range(10):
            chosen, sparse = np.random.default_rng(seed).choice(np.flatnonzero(truth), 500, replace=False), 0 * truth
            sparse.flat[chosen] = truth.flat[chosen]
            frames.append(Frame(rgb, sparse, K, truth))
    ours, theirs = score(by(completer), frames), score(nearest, frames)
    print(f"indoors: base {ours.round()}, nearest {theirs.round()}, ratio {(ours / theirs).round(2)}")
    assert ours[0] <= 0.75 * theirs[0]


@pytest.mark.parametrize("name", ["kitti_object", *RIGS])
def test_held_out_rings(data, completer, name):
    if name in RIGS:
        count = len(list((data / "rigs" / name).glob("*.npy")))
        sweeps = [sweep_of(serve(rig(data, name, index), "project")[0]) for index in range(count)]
    else:
        sweeps = list(object_sweeps(data / name / "training"))
    frames = [sweep.held_out(sweep.ring % 2 == phase) for sweep in sweeps for phase in (0, 1)]
    ours, *others = (score(method, frames) for method in (by(completer), by(DepthCompleter("morphological")), nearest))
    print(
        f"{name}, {sweeps[0].ring_count} rings: base {ours.round()}, "
        f"morphological {others[0].round()}, nearest {others[1].round()}"
    )
    assert sweeps[0].has_rings and (ours < np.min(others, axis=0)).all()
