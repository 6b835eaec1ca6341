"""Our decoding, lookups and outputs against cv_bridge, tf2_ros and message_filters, where those are installed."""

import dds
import numpy as np
import pytest
from support import STAMP

from dc_ros.geometry.rigid import from_euler
from dc_ros.geometry.tree import TransformTree
from dc_ros.msgs import messages
from dc_ros.msgs.images import ENCODINGS, decode_image
from dc_ros.ros.convert import ros_type, to_ros

KNOWN_TO_CV_BRIDGE = [name for name in ENCODINGS if name.startswith(("rgb", "bgr", "mono", "bayer", "yuv422"))]


@pytest.mark.parametrize("encoding", KNOWN_TO_CV_BRIDGE)
def test_decoding_equals_cv_bridge(encoding):
    bridge = pytest.importorskip("cv_bridge").CvBridge()
    size, channels, _ = ENCODINGS[encoding]
    pixels = np.random.default_rng(0).integers(0, 256**size, (12, 16, channels)).astype(f"<u{size}")
    message = to_ros(messages.image(messages.header(STAMP, "camera"), pixels, encoding))
    # Sixteen bits are cut to eight before demosaicing here, and after it there.
    assert np.abs(decode_image(message).astype(int) - bridge.imgmsg_to_cv2(message, "rgb8")).max() <= size - 1


def test_lookups_equal_tf2():
    from rclpy.time import Time

    theirs, ours, rng = pytest.importorskip("tf2_ros").Buffer(), TransformTree(), np.random.default_rng(0)
    for child in range(1, 12):
        parent, static = str(rng.integers(child)), rng.random() < 0.4
        for stamp in STAMP + 10**7 * rng.permutation(1 if static else 11):
            pose = from_euler(rng.normal(size=3), *rng.uniform(-3, 3, 3))
            (edge,) = to_ros(messages.transforms(int(stamp), [(parent, str(child), pose)])).transforms
            (theirs.set_transform_static if static else theirs.set_transform)(edge, "test")
            ours.add(parent, str(child), pose, None if static else int(stamp))
    for _ in range(200):
        (target, source), stamp = map(str, rng.integers(12, size=2)), STAMP + int(rng.integers(10**8))
        expected = messages.matrix_of(theirs.lookup_transform(target, source, Time(nanoseconds=stamp)).transform)
        assert np.allclose(ours.lookup(target, source, stamp), expected, atol=1e-6)


def test_a_consumer_with_time_synchronizer_and_cv_bridge_gets_every_frame(street, tmp_path):
    filters, bridge = pytest.importorskip("message_filters"), pytest.importorskip("cv_bridge").CvBridge()
    kinds = {"depth/image_rect": messages.IMAGE, "color/image_rect": messages.IMAGE, "depth/camera_info": messages.INFO}
    frames = []
    with dds.running(tmp_path) as peer:
        inputs = [
            filters.Subscriber(peer.node, ros_type(kind), f"/depth_completion/{name}") for name, kind in kinds.items()
        ]
        synchronizer = filters.TimeSynchronizer(inputs, 10)
        synchronizer.registerCallback(
            lambda depth, colour, _: frames.append((bridge.imgmsg_to_cv2(depth), bridge.imgmsg_to_cv2(colour)))
        )
        peer.play(street)
        dds.until(lambda: len(frames) == 10)
    for (depth, colour), record in zip(frames, street.records(["/image"]), strict=True):
        assert depth.dtype == np.float32 and np.nanmin(depth) > 1 and colour.tobytes() == record.message.data.tobytes()
