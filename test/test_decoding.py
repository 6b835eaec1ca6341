import struct

import cv2
import numpy as np
import pytest
from support import STAMP, bags, xyz_cloud

from dc_ros.msgs import messages
from dc_ros.msgs.clouds import decode_cloud, decode_points
from dc_ros.msgs.images import Gain, decode_image
from dc_ros.msgs.messages import Message
from dc_ros.msgs.sweep import Timing

HEADER = messages.header(STAMP, "camera")
RGB = (200, 90, 30)


def raw(pixels, encoding, padding=0, big=False, height=None):
    rows = pixels.astype(pixels.dtype.newbyteorder(">" if big else "<")).reshape(len(pixels), -1).view(np.uint8)
    message = messages.image(HEADER, np.pad(rows, ((0, 0), (0, padding)), constant_values=77), encoding)
    message.width, message.height, message.is_bigendian = pixels.shape[1], height or len(pixels), int(big)
    return message


def compressed(pixels, text, suffix=".png"):
    return Message(messages.COMPRESSED, header=HEADER, format=text, data=cv2.imencode(suffix, pixels)[1].ravel())


def mosaic(order):
    return np.tile(np.array([RGB["rgb".index(c)] for c in order], np.uint8).reshape(2, 2), (4, 5))


@pytest.mark.parametrize("order", ["rgb", "bgr", "rgba", "bgra"])
@pytest.mark.parametrize("bits", [8, 16])
def test_colour_of_any_size_padding_and_byte_order(order, bits):
    rng = np.random.default_rng(0)
    for _ in range(10):
        rgba = rng.integers(0, 256, (*rng.integers(3, 20, 2), 4), np.uint8)
        pixels = rgba[..., ["rgba".index(c) for c in order]]
        pixels = np.ascontiguousarray(pixels if bits == 8 else pixels.astype(np.uint16) * 256 + 100)
        decoded = decode_image(raw(pixels, f"{order}{bits}", rng.integers(8), rng.random() < 0.5))
        assert np.abs(decoded.astype(int) - rgba[..., :3]).max() <= (bits == 16)


@pytest.mark.parametrize("order", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer(order):
    wide = mosaic(order).astype(np.uint16) * 257
    for message in (
        raw(mosaic(order), f"bayer_{order}8", 2),
        raw(wide, f"bayer_{order}16", big=True),
        compressed(mosaic(order), f"bayer_{order}8; png compressed "),
    ):
        assert tuple(decode_image(message)[3, 4]) == RGB


def test_yuv():
    y, u, v = 81, 90, 240  # pure red in BT.601
    uyvy, yuyv = np.tile(np.uint8([[u, y], [v, y]]), (4, 3, 1)), np.tile(np.uint8([[y, u], [y, v]]), (4, 3, 1))
    nv21 = np.vstack([np.full((4, 6), y, np.uint8), np.tile(np.uint8([v, u]), (2, 3))])
    cases = [raw(uyvy, "yuv422"), raw(uyvy, "uyvy", 4), raw(yuyv, "yuv422_yuy2"), raw(yuyv, "yuyv")]
    for message in [*cases, raw(nv21, "nv21", 2, height=4)]:
        assert np.allclose(decode_image(message), (255, 0, 0), atol=2)


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_few_bits_in_a_wide_encoding_are_not_black(bits):
    pixels = np.array([[0, 2 ** (bits - 1), 2**bits - 1]], np.uint16)
    assert np.allclose(decode_image(raw(pixels, "mono16"))[0, :, 1], (0, 128, 255), atol=1)


@pytest.mark.parametrize("padding", [0, 6])
def test_nv24_has_a_colour_for_every_pixel(padding):
    bars = {
        (81, 90, 240): (255, 0, 0),
        (145, 54, 34): (0, 255, 0),
        (41, 240, 110): (0, 0, 255),
        (16, 128, 128): (0,) * 3,
    }
    which = np.random.default_rng(0).integers(4, size=(5, 7))
    yuv = np.pad(np.uint8(list(bars))[which], ((0, 0), (0, padding), (0, 0)))
    message = raw(np.r_[yuv[..., 0].ravel(), yuv[..., 1:].ravel()].reshape(15, -1), "nv24", height=5)
    message.width = 7
    assert np.allclose(decode_image(message), np.array(list(bars.values()))[which], atol=2)


@pytest.mark.parametrize("text", ["bayer_rggb8; png compressed mono8", "bayer_gbrg16; png compressed mono16"])
def test_bayer_that_the_transport_made_grey_stays_grey(text):
    assert np.array_equal(decode_image(compressed(mosaic("rggb"), text)), np.dstack([mosaic("rggb")] * 3))


@pytest.mark.parametrize(("encoding", "channels"), [("mono16", 1), ("rgb16", 3), ("bgra16", 4), ("bayer_rggb16", 1)])
def test_a_hot_pixel_a_lamp_or_alpha_leaves_the_gain_alone(encoding, channels):
    pixels = np.full((60, 80, channels), 2048, np.uint16)
    pixels[0, 0] = pixels[30:33, 40:43] = pixels[..., 3:] = 65535
    decoded = decode_image(raw(pixels, encoding))
    assert np.allclose(decoded[10, 10], 128, atol=1) and (decoded[31, 41] == 255).all()


def test_the_gain_holds_while_a_scene_wavers_and_recovers_from_a_stray_frame():
    gain = Gain()

    def grey(level):
        return decode_image(raw(np.full((6, 8), level, np.uint16), "mono16"), gain)[0, 0, 0]

    assert [grey(level) for level in (1028, 1020, 1028, 1020)] == [64] * 4
    assert [grey(level) for level in (65535, *[2048] * Gain.FRAMES)][-1] == 128


@pytest.mark.parametrize("progressive", [0, 1])
def test_a_cut_jpeg_is_refused_even_where_opencv_would_decode_it(progressive, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)
    whole = cv2.imencode(".jpg", noise, [cv2.IMWRITE_JPEG_PROGRESSIVE, progressive])[1].tobytes()
    thumbnail = cv2.imencode(".jpg", noise[:8, :8])[1].tobytes()
    whole = whole[:2] + b"\xff\xe5" + struct.pack(">H", len(thumbnail) + 2) + thumbnail + whole[2:]

    def decode(data):
        return decode_image(Message(messages.COMPRESSED, header=HEADER, format="jpeg", data=data))

    assert np.array_equal(decode(whole + bytes(500)), decode(whole))  # USB cameras pad their buffers
    monkeypatch.setattr(cv2, "imdecode", lambda *_: noise)  # as lenient as OpenCV 4.5
    for cut in (whole[:-9], whole[:-2000], whole[:-2000] + bytes(2000)):
        with pytest.raises(ValueError, match="truncated"):
            decode(cut)


def test_generic_encodings():
    assert tuple(decode_image(raw(np.full((2, 2, 3), RGB[::-1], np.uint8), "8UC3"))[0, 0]) == RGB
    assert (decode_image(raw(np.full((2, 2), 9, np.uint8), "8UC1")) == 9).all()


@pytest.mark.parametrize("text", ["rgb8; jpeg compressed bgr8", "bgr8; jpeg compressed bgr8", "jpeg"])
def test_the_first_word_of_a_format_is_not_the_channel_order(text):
    message = compressed(np.full((16, 16, 3), RGB[::-1], np.uint8), text, ".jpg")
    assert np.allclose(decode_image(message), RGB, atol=3)


def test_bad_images_name_their_cause():
    good = np.zeros((8, 300, 3), np.uint8)
    cut, huge, halved = raw(good, "rgb8"), raw(good, "rgb8"), compressed(good + 1, "png")
    cut.data, huge.width, huge.height, halved.data = cut.data[:-1], 10_000, 6000, halved.data[:60]
    noise = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)
    short_jpeg = compressed(noise, "jpeg", ".jpg")
    short_jpeg.data = short_jpeg.data[:2000]
    for message, cause in (
        (cut, "truncated"),
        (huge, "8K"),
        (raw(good, "mono8"), "mislabelled"),
        (raw(good, "rgba8"), "mislabelled"),
        (raw(good, "32FC1"), "32FC1"),
        (halved, "truncated"),
        (short_jpeg, "truncated"),
        (compressed(np.zeros((9000, 9000), np.uint8), "png"), "8K"),
    ):
        with pytest.raises(ValueError, match=cause):
            decode_image(message)


def test_clouds_padded_organised_or_big_endian():
    rng = np.random.default_rng(1)
    for _ in range(50):
        (height, width), (before, after, row_padding) = rng.integers(1, 6, 2), rng.integers(0, 9, 3)
        big, (code, datatype, size) = rng.random() < 0.5, [("f", 7, 4), ("d", 8, 8)][rng.integers(2)]
        points = rng.normal(size=(height, width, 3)).astype(np.float32)
        form = f"{'>' if big else '<'}{before}x3{code}{after}x"
        message = xyz_cloud(points.reshape(-1, 3))
        message.data = b"".join(
            b"".join(struct.pack(form, *p) for p in row) + bytes(int(row_padding)) for row in points
        )
        message.height, message.width, message.is_bigendian = height, width, big
        message.point_step, message.row_step = struct.calcsize(form), len(message.data) // height
        for index, field in enumerate(message.fields):
            field.offset, field.datatype = before + index * size, datatype
        assert np.array_equal(decode_points(message), points.reshape(-1, 3))


def test_bad_clouds_name_their_cause():
    cut, huge, unnamed, outside = (xyz_cloud(np.ones((5, 3))) for _ in range(4))
    cut.data, huge.width, unnamed.fields[2].name, outside.fields[2].offset = cut.data[:-1], 5_000_001, "w", 10
    empty = xyz_cloud(np.ones((0, 3)))
    for message, cause in (
        (cut, "truncated"),
        (huge, "limit"),
        (unnamed, "x, y, w"),
        (outside, "fit"),
        (empty, "empty"),
    ):
        with pytest.raises(ValueError, match=cause):
            decode_points(message)


def directions(rng, count):
    rays = rng.normal(size=(count, 3))
    return rays / np.linalg.norm(rays, axis=1, keepdims=True)


@pytest.mark.parametrize("greatest_m", [3.5, 30.0, 65.535, 200.0])
@pytest.mark.parametrize("missed", [0.01, 0.9])
def test_misses_at_the_greatest_range_are_no_returns(greatest_m, missed):
    rng = np.random.default_rng(2)
    ranges = np.where(rng.random(3000) < missed, greatest_m, rng.uniform(0.5, 0.999 * greatest_m, 3000))
    for flat in (1, 0):
        rays = directions(rng, 3000) * (1, 1, flat)
        points = (rays * (ranges / np.linalg.norm(rays, axis=1))[:, None]).astype(np.float32)
        assert np.array_equal(decode_cloud(xyz_cloud(points)).points, points[ranges < greatest_m])


def test_surfaces_at_one_range_are_kept():
    rng, angles = np.random.default_rng(3), np.linspace(0, 6, 500)
    floor = np.vstack([np.c_[r * np.cos(angles), r * np.sin(angles), np.full(500, -0.5)] for r in (4, 9, 28.6)])
    round_and_near = np.vstack([2 * directions(rng, 500), [[7, 0, 1]]])
    in_steps_of_4_mm = directions(rng, 9000) * (np.round(rng.normal(5, 0.01, (9000, 1)) / 0.004) * 0.004)
    for points in (floor, round_and_near, in_steps_of_4_mm):
        assert len(decode_cloud(xyz_cloud(points)).points) == len(points)


@pytest.mark.parametrize("beside", ["line", "label"])
def test_only_what_a_livox_tags_as_certain_noise_is_left_out(beside):
    points = np.zeros(256, [("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("tag", "u1"), (beside, "u1")])
    points["x"], points["z"], points["tag"] = 1 + np.arange(256), 1, np.arange(256)
    clean = [tag for tag in range(256) if beside != "line" or "01" not in (f"{tag:08b}"[6:], f"{tag:08b}"[4:6])]
    assert (decode_cloud(messages.cloud(HEADER, points)).points[:, 0] - 1).tolist() == clean


def timed_cloud(values, kind):
    points = np.zeros(len(values), [("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("time", kind)])
    points["x"], points["time"] = 5 + np.arange(len(values)), values
    return decode_cloud(messages.cloud(HEADER, points))


@pytest.mark.parametrize("per_second", [1, 10**3, 10**6, 10**9])
@pytest.mark.parametrize("sweep_s", [0.02, 0.1, 0.2])
def test_point_times_are_read_in_the_unit_that_makes_them_a_sweep(per_second, sweep_s):
    seconds, whole = np.linspace(0, sweep_s, 1000), per_second > 1000
    for start_s, kinds, timing in (
        (0, ["<f4", "<f8", *["<u4", "<i8"] * whole], Timing.MEASURED),
        (-sweep_s, ["<f4", *["<i4"] * whole], Timing.MEASURED),
        (STAMP / 1e9, ["<f8", *["<u8"] * whole], Timing.MEASURED),
        (812, ["<f8", *["<u8"] * whole], Timing.OWN_CLOCK),
    ):
        for kind in kinds:
            sweep = timed_cloud((start_s + seconds) * per_second, kind)
            assert sweep.timing is timing and np.allclose(sweep.times_s, seconds + min(start_s, 0), atol=1e-5)


def test_times_that_are_no_sweep_are_not_used_and_a_stray_one_spoils_no_other():
    seconds = np.linspace(0, 0.1, 1000)
    for values in (0 * seconds, seconds * np.nan, STAMP / 1e9 + 64 + seconds - 0.05, seconds * 1e14):
        assert timed_cloud(values, "<f4").timing is Timing.UNUSABLE
    stray = timed_cloud(np.r_[0, STAMP / 1e9 + seconds[1:]], "<f8")
    assert np.allclose(stray.times_s[1:], seconds[1:], atol=1e-5) and 0 <= stray.times_s[0] <= 0.1
    assert timed_cloud(10 * seconds, "<f4").timing is Timing.FRACTION


def test_real_drivers_messages(data):
    def read(name, topic):
        return next(bags().Bag(data / "bags" / name).records([topic])).message

    for camera in ("hand_color", "hand_mono", "frontleft"):
        plain = decode_image(read("spot_raw.bag", f"/spot/camera/{camera}/image"))
        packed = decode_image(read("spot_compressed.bag", f"/spot/camera/{camera}/image/compressed"))
        assert plain.std() > 5 and np.abs(cv2.blur(plain.astype(float) - packed, (8, 8))).mean() < 2
    cloud = read("padded_cloud.bag", "/pointcloud2")
    last = struct.unpack_from("<3f", cloud.data, (cloud.width - 1) * cloud.point_step)
    assert tuple(decode_points(cloud)[-1]) == last
