"""A recording of two robots."""

import numpy as np
import pytest
from support import Recorded, serve

from dc_ros.cli import main
from dc_ros.recordings.replay import Replay
from dc_ros.stream.settings import Settings


def within(namespace, recording, topics=None):
    return [r._replace(topic=namespace + r.topic) if r.topic in (topics or [r.topic]) else r for r in recording.all]


@pytest.fixture(scope="module")
def fleet(street):
    def elsewhere(message):
        message.transforms[0].transform.translation.y += 2

    other = street.until(0.3).edited("/tf", elsewhere).edited("/tf_static", elsewhere)
    return Recorded(within("/r1", street.until(0.3)) + within("/r10", other))


def test_one_topic_chooses_the_robot_with_its_tf(street, fleet):
    for ours, alone in zip(
        serve(fleet, "project", {"image": "/r1/image"}), serve(street.until(0.3), "project"), strict=True
    ):
        assert np.array_equal(ours.sparse, alone.sparse)
    with pytest.raises(ValueError, match="different robots"):
        Replay(fleet, Settings(), {"image": "/r1/image", "points": "/r10/points"})


def test_checks_launch_line_starts_that_robots_node(street, fleet, tmp_path, capsys):
    pytest.importorskip("rosbags")
    (tmp_path / "p.yaml").write_text(
        "".join(
            f"/{name}/depth_completion: {{ros__parameters: {{camera.scale: {scale}}}}}\n"
            for name, scale in (("r1", 0.5), ("r10", 1))
        )
    )
    words = ["--points", "/r1/points", "--params-file", str(tmp_path / "p.yaml"), "-o", str(tmp_path / "o.png")]
    main(["check", fleet.save(tmp_path / "fleet"), *words])
    line = capsys.readouterr().out.splitlines()[-1]
    assert "namespace:=r1 " in line and "image:=/r1/image" in line and "tf:=" not in line
    assert (tmp_path / "o.png").read_bytes()[16:20] == (240).to_bytes(4, "big")  # the PNG's width

    shared_tf = Recorded(within("/r1", street.until(0.3), ["/image", "/camera_info", "/points"]))
    main(["check", shared_tf.save(tmp_path / "shared"), *words])
    assert "namespace:=r1 tf:=/tf tf_static:=/tf_static" in capsys.readouterr().out
