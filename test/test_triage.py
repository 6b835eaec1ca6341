"""What the live worker drops when time is short."""

from types import SimpleNamespace

import numpy as np
import pytest

from dc_ros.msgs.sweep import Sweep
from dc_ros.stream.intake import Work
from dc_ros.stream.triage import Choice, Triage
from dc_ros.world.placed import Placed
from dc_ros.world.tf_motion import Compensation, Motion


def sweep(index, lidar="top", jumped=False):
    """At 10 Hz."""
    motion = Motion(Compensation.DONE, jumped=jumped)
    return Placed(Sweep(index * 10**8, lidar, np.ones((1, 3), np.float32)), motion, lidar, index / 10)


def frame(*sweeps, camera="front"):
    return SimpleNamespace(camera=SimpleNamespace(name=camera), sightings=[SimpleNamespace(placed=s) for s in sweeps])


def costing(sweep_s, frame_s):
    triage = Triage()
    triage.spent(Choice([sweep(0)], [frame()], [], []), sweep_s, frame_s)
    return triage


def minute(sweep_s, frame_s, delays_s=(0.01,)):
    """A worker with those costs, and a camera for each delay. Gives the sweeps taken, and each camera's latencies."""
    sweeps, triage, now_s = [sweep(index) for index in range(600)], Triage(), 0.0
    frames = [(s.arrival_s + delay_s, frame(s, camera=delay_s)) for s in sweeps for delay_s in delays_s]
    frames.sort(key=lambda each: each[0])
    taken, latencies = [], {delay_s: [] for delay_s in delays_s}
    while now_s < 60:
        work = Work([s for s in sweeps if s.arrival_s <= now_s], [job for at_s, job in frames if at_s <= now_s])
        del sweeps[: len(work.sweeps)], frames[: len(work.jobs)]
        choice = triage.choose(work)
        taken += choice.sweeps
        now_s += len(choice.sweeps) * sweep_s + 0.001
        for job in choice.jobs:
            now_s += frame_s
            assert job.sightings[0].placed in taken
            latencies[job.camera.name].append(now_s - job.sightings[0].placed.arrival_s - job.camera.name)
        triage.spent(choice, len(choice.sweeps) * sweep_s, len(choice.jobs) * frame_s)
    assert (np.diff([placed.middle_ns for placed in taken]) > 0).all()
    return taken, list(latencies.values())


@pytest.mark.parametrize("delay_s", [0.01, 0.35])
def test_a_worker_that_keeps_up_drops_nothing(delay_s):
    taken, (latencies,) = minute(0.03, 0.05, [delay_s])
    assert len(taken) == 600 and len(latencies) >= 596 and max(latencies) < 0.09


@pytest.mark.parametrize("delay_s", [0.01, 0.35])
@pytest.mark.parametrize(("sweep_s", "frame_s"), [(0.06, 0.07), (0.12, 0.2), (0.3, 0.1)])
def test_a_slow_worker_serves_fresh_frames_at_the_cost_of_one_sweep_each(sweep_s, frame_s, delay_s):
    _, (latencies,) = minute(sweep_s, frame_s, [delay_s])
    cost_s = sweep_s + frame_s
    assert (
        len(latencies) > 0.95 * 60 / cost_s
        and np.median(latencies) < cost_s + 0.1
        and max(latencies) < 2 * cost_s + 0.1
    )


def test_sweeps_that_cost_little_beside_a_frame_all_enter_the_memory():
    taken, (latencies,) = minute(0.01, 0.4)
    assert len(taken) > 590 and max(latencies[5:]) < 0.55


def test_a_camera_that_trails_another_is_not_starved():
    _, (prompt, late) = minute(0.1, 0.1, [0.01, 0.6])
    assert len(late) > 0.8 * len(prompt) > 100


def test_one_stall_is_made_up_for_and_the_next_is_not():
    triage, sweeps = costing(0.03, 0.05), [sweep(index) for index in range(4)]
    frames = [frame(each) for each in sweeps]
    assert triage.choose(Work(sweeps[:2], frames[:2])) == (sweeps[:2], frames[:2], [], [])
    assert triage.choose(Work(sweeps[2:], frames[2:])) == (sweeps[3:], frames[3:], frames[2:3], sweeps[2:3])


def test_the_sweeps_that_there_is_time_for_are_spread_out_and_later_ones_wait():
    triage, sweeps = costing(0.04, 0.4), [sweep(index) for index in range(10)]
    choice = triage.choose(Work(sweeps, [frame(each) for each in sweeps[:9]]))
    assert choice.sweeps == [sweeps[2], sweeps[5], sweeps[8]] and len(choice.skipped) == 6
    assert triage.choose(Work([], [frame(sweeps[9])])).sweeps == [sweeps[9]] and not triage.waiting


def test_a_jump_in_the_poses_outlives_its_sweep():
    tops, lows = [sweep(i, jumped=i == 1) for i in range(4)], [sweep(i, "low") for i in range(4)]
    both = list(zip(tops, lows, strict=True))
    choice = costing(1, 0.01).choose(Work([each for pair in both for each in pair], [frame(*pair) for pair in both]))
    assert choice.sweeps == [tops[3], lows[3]] and tops[3].motion.jumped and not lows[3].motion.jumped


def test_without_frames_the_memory_goes_on_and_lags_by_a_second_at_most():
    triage, sweeps = costing(0.3, 0.05), [sweep(index) for index in range(100)]
    for index in range(4, 100, 4):
        (taken,) = triage.choose(Work(sweeps[index - 4 : index], [])).sweeps
        assert sweeps[index - 1].arrival_s - taken.arrival_s <= 1
