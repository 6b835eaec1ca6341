import numpy as np
import pytest

from dc_ros.msgs import messages
from dc_ros.msgs.messages import Message, stamp_ns
from dc_ros.stream.pairing import Pairer

MS = 10**6


def pairs_of(events):
    """Events are (arrival in ms, kind, stamp in ms). Gives (cloud, image or None, ms when settled)."""
    pairer, events, found = Pairer(0.05), sorted(events), []
    for now in range(int(events[0][0]), int(events[-1][0]) + 1200):
        while events and events[0][0] <= now:
            _, kind, stamp = events.pop(0)
            message = Message("", header=messages.header(int(stamp * MS), ""), data=b"")
            if kind == "image":
                pairer.add_image(message, stamp * MS, 0, now / 1000)
            else:
                pairer.add_cloud(message, stamp * MS, 0, now / 1000, ((stamp - 60) * MS, (stamp + 60) * MS))
        found += [(stamp_ns(p.cloud) // MS, p.image and stamp_ns(p.image) // MS, now) for p in pairer.take(now / 1000)]
    return found


@pytest.mark.parametrize("seed", range(12))
def test_the_nearest_image_despite_lost_and_late_messages(seed):
    rng = np.random.default_rng(seed)
    camera_delay, lidar_delay = rng.uniform(0, 300, 2)
    images = [round(t) for t in 1000 + np.arange(150) * 33.3 + rng.normal(0, 0.5, 150) if rng.random() > 0.15]
    clouds = [round(t) for t in 1200 + rng.uniform(0, 99) + np.arange(44) * 100.7 if rng.random() > 0.15]
    events = [(t + camera_delay + 45 * (rng.random() < 0.15), "image", t) for t in images]
    events += [(t + lidar_delay + 120 * (rng.random() < 0.1), "cloud", t) for t in clouds]
    found = pairs_of(events)
    assert sorted(cloud for cloud, _, _ in found) == clouds
    for cloud, image, _ in found:
        nearest = min(abs(t - cloud) for t in images)
        assert (image is None) if nearest > 60 else (abs(image - cloud) == nearest)


def test_a_pair_is_out_as_soon_as_its_later_half_is_in():
    for offset in (10, -10):
        events = [(t, "cloud", t) for t in range(1000, 3000, 103)]
        events += [(t + offset, "image", t + offset) for t in range(1000, 3000, 103)]
        assert all(at == max(cloud, image) for cloud, image, at in pairs_of(events)[4:])


@pytest.mark.parametrize(("camera_delay", "lidar_delay"), [(0, 0), (0, 110), (140, 0)])
@pytest.mark.parametrize("length", [1000, 3000])
def test_three_laps_pair_alike(camera_delay, lidar_delay, length):
    events = []
    for start in range(0, 3 * length, length):
        events += [(start + t + camera_delay, "image", 5000 + t) for t in range(0, length, 33)]
        events += [(start + t + lidar_delay, "cloud", 5000 + t) for t in range(7, length, 100)]
    found = [pair[:2] for pair in pairs_of(events)]
    assert found == 3 * [(5000 + t, 5000 + round(t / 33) * 33) for t in range(7, length, 100)]


def test_an_image_from_before_a_seek_is_not_paired_after_it():
    before = [(t, "image", 5000 + t) for t in range(0, 900, 100)] + [(850, "cloud", 5800)]
    found = pairs_of([*before, (900, "cloud", 5300), (930, "image", 5320), (1030, "image", 5420)])
    assert found[-1][:2] == (5300, 5320)


def test_a_cloud_that_waits_for_a_lost_image_is_not_overtaken():
    events = [(t, "image", t) for t in range(1000, 1400, 30) if t != 1180]
    found = pairs_of([*events, (1178, "cloud", 1178), (1240, "cloud", 1240)])
    assert [pair[:2] for pair in found] == [(1178, 1150), (1240, 1240)]
