"""What 0.1.0 stored opens, and means the same. Never write these files again: see golden/README.md."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from golden_weights import write_family

from dc_ros import DepthCompleter
from dc_ros.completion.frame import Frame, Past, Previous
from dc_ros.completion.inputs import prepare

GOLDEN = Path(__file__).parent / "golden"
GUIDED = GOLDEN / "guided.safetensors"
FRAME, EXPECTED = dict(np.load(GOLDEN / "frame.npz")), dict(np.load(GOLDEN / "expected.npz"))
SHAPES = json.loads(gzip.decompress((GOLDEN / "family_shapes.json.gz").read_bytes()))
# Mean log errors. The tight one allows for another order of summing, the loose one for 8-bit arithmetic.
TIGHT, LOOSE = 2e-4, 0.015


def error(found, expected):
    return np.abs(np.log(found / expected)).mean()


def depth_and_sigma(model, rgb=FRAME["rgb"], **options):
    result = DepthCompleter(model, **options).complete(rgb, FRAME["sparse"], FRAME["K"])
    return result.depth[::3, ::3], result.sigma[::3, ::3]


@pytest.mark.parametrize("name", ["guided", "family"])
def test_stored_weights_give_what_they_gave(name):
    path = GOLDEN / f"{name}.safetensors"
    depth, sigma = depth_and_sigma(path, device="cpu", precision="fp32")
    assert error(depth, EXPECTED[name][0]) < TIGHT and error(sigma, EXPECTED[name][1]) < 10 * TIGHT
    depth, sigma = depth_and_sigma(path)
    assert error(depth, EXPECTED[name][0]) < LOOSE and error(sigma, EXPECTED[name][1]) < 10 * LOOSE


def with_history(stored):
    """The network's depth for each cell."""
    past = Past(stored["pixels"].astype(np.int64), stored["depth"], stored["age_s"])
    previous = Previous(stored["previous"], stored["previous_from_camera"])
    network = DepthCompleter(GOLDEN / "history.safetensors", precision="fp32").network
    grid = prepare(
        Frame(stored["rgb"], stored["sparse"], stored["K"], past=past, previous=previous), network.reader
    ).grid
    return grid.reference * np.exp(network(grid).log_ratio)


def test_format_2_weights_read_a_history_as_they_did():
    stored = dict(np.load(GOLDEN / "history.npz"))
    assert error(with_history(stored), stored["expected"]) < 5 * TIGHT  # OpenCV's versions round differently
    assert error(with_history(stored | {"age_s": stored["age_s"] / 2}), stored["expected"]) > 5 * TIGHT


def test_even_the_loose_limit_notices_a_negative_image():
    assert error(depth_and_sigma(GUIDED, 255 - FRAME["rgb"])[0], EXPECTED["guided"][0]) > 2 * LOOSE


@pytest.mark.parametrize("family", SHAPES)
def test_every_family_keeps_its_tensors_and_their_meaning(family, tmp_path):
    path = write_family(tmp_path / "weights.safetensors", family, SHAPES[family])
    assert error(depth_and_sigma(path, device="cpu", precision="fp32")[0][::2, ::2], EXPECTED[family]) < TIGHT


def read_bag(path):
    """The last message of each topic."""
    with pytest.importorskip("rosbags.highlevel").AnyReader([path]) as bag:
        return {link.topic: bag.deserialize(data, link.msgtype) for link, _, data in bag.messages()}


def run(source, output, *options):
    pytest.importorskip("rosbags")
    command = [sys.executable, "-m", "dc_ros", "run", source, "-o", output, *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return read_bag(output)


def test_the_default_parameter_file_serves_a_stored_bag(tmp_path):
    found = run(GOLDEN / "input_bag", tmp_path / "out", "--params-file", GOLDEN / "defaults.yaml")
    sparse = np.nan_to_num(found["/depth_completion/sparse_depth"].data.view("<f4"))
    assert np.isclose(sparse, FRAME["sparse"].ravel(), atol=0.01).mean() > 0.995
    assert found["/depth_completion/depth/image_rect"].encoding == "32FC1"


def test_a_changed_parameter_file_gives_the_bag_that_it_gave(tmp_path):
    found = run(GOLDEN / "input_bag", tmp_path / "out", "--params-file", GOLDEN / "changed.yaml", "--model", GUIDED)
    stored = read_bag(GOLDEN / "output_bag")
    new, old = (bag["/depth_completion/depth/image_rect"] for bag in (found, stored))
    assert (str(new.header), new.encoding, new.width, new.height) == (
        str(old.header),
        old.encoding,
        old.width,
        old.height,
    )
    new, old = new.data.view("<u2"), old.data.view("<u2")
    both = (new > 0) & (old > 0)
    assert both.sum() > 0.8 * np.count_nonzero(old) and error(new[both], old[both]) < LOOSE
    assert new[new > 0].min() >= 10_000 and new.max() <= 40_000
    assert np.allclose(*(bag["/depth_completion/depth/camera_info"].p for bag in (found, stored)))
    new, old = (bag["/depth_completion/obstacles"] for bag in (found, stored))
    assert str(new.fields) == str(old.fields) and new.width == pytest.approx(old.width, rel=0.3)


def test_a_stored_output_bag_opens(tmp_path):
    (tmp_path / "own.yaml").write_text('/**: {ros__parameters: {lidar.extrinsics: "0 0 0 0 0 0 1"}}')
    colour = "/depth_completion/color/image_rect"
    found = run(GOLDEN / "output_bag", tmp_path / "out", "--params-file", tmp_path / "own.yaml", "--image", colour)
    assert np.array_equal(found[colour].data, read_bag(GOLDEN / "output_bag")[colour].data)
