import copy
import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
from support import serve

from dc_ros import DepthCompleter
from dc_ros.completion import runtime, weights_file
from dc_ros.completion.blend import CHANNELS, PARALLAX, blend_blocks
from dc_ros.completion.features import CANDIDATES, COMPARED, COSTS, FEATURES, SINGLE
from dc_ros.completion.prefill import prefill
from dc_ros.learning.recipe import TUNING, Recipe
from dc_ros.networks import weights
from dc_ros.networks.guided import blend_maps

MODELS = ("base", "tiny", "morphological")
K = np.array([[600.0, 0, 160], [0, 600, 20], [0, 0, 1]])


@pytest.fixture(scope="module")
def frame(street):
    view = serve(street, "project")[0]
    return view.rgb, view.sparse, view.K


@pytest.mark.parametrize("model", MODELS)
def test_any_size_and_any_returns_give_finite_positive_depth(model):
    completer, rng = DepthCompleter(model), np.random.default_rng(0)
    for shape in [(1, 1), (1, 300), (300, 1), (2, 3), (8, 8192), *rng.integers(5, 400, (20, 2))]:
        sparse = rng.choice(np.float32([0, np.nan, np.inf, -1]), shape)
        count = rng.choice([1, 2, 50, sparse.size])
        sparse.flat[rng.integers(sparse.size, size=count)] = 10 ** rng.uniform(-2, 3, count)
        intrinsics = np.diag([*[rng.uniform(50, 3000)] * 2, 1])
        depth, sigma, trusted = completer.complete(
            rng.integers(0, 255, (*shape, 3), np.uint8), sparse, intrinsics, rng.normal(size=3)
        )
        assert depth.shape == sigma.shape == trusted.shape == tuple(shape)
        assert (depth.dtype, sigma.dtype, trusted.dtype) == (np.float32, np.float32, bool)
        assert np.isfinite(depth).all() and (depth > 0).all() and np.isfinite(sigma).all() and (sigma > 0).all()


def test_bad_input_names_its_cause(completer, frame):
    rgb, sparse, K = frame
    for arguments, cause in (
        ((rgb, 0 * sparse, K), "no return"),
        ((rgb, sparse * np.nan, K), "no return"),
        ((rgb / 255, sparse, K), "uint8"),
        ((rgb, sparse[1:], K), "shape"),
        ((rgb, sparse.astype(np.uint16), K), "metres"),
        ((rgb, sparse, K.T), "K must"),
        ((rgb, sparse, K, (0, np.nan, 0)), "lidar_origin"),
    ):
        with pytest.raises(ValueError, match=cause):
            completer.complete(*arguments)


def test_the_thread_count_changes_nothing(frame):
    alone, shared = (prefill(*frame, threads=threads) for threads in (1, 3))
    assert np.array_equal(alone.features, shared.features) and np.array_equal(alone.reference, shared.reference)
    alone, shared = (DepthCompleter(threads=threads, precision="fp32").complete(*frame) for threads in (1, 2))
    np.testing.assert_allclose(alone.sigma, shared.sigma, rtol=1e-3)


CALLERS = """
import multiprocessing.pool, sys, numpy as np, torch, dc_ros
def complete(threads):
    frame = np.zeros((300, 900, 3), np.uint8), np.full((300, 900), 5, np.float32), np.diag([300, 300, 1])
    return round(float(dc_ros.DepthCompleter("tiny", "cpu", threads, sys.argv[1]).complete(*frame).depth.mean()))
torch.set_num_threads(1)
print(complete(1), multiprocessing.get_context("fork").Pool(1).apply(complete, [1]))
print(complete(2), torch.get_num_threads(), *set(multiprocessing.pool.ThreadPool(4).map(complete, [2] * 16)))
"""


@pytest.mark.parametrize("precision", ["int8", "bf16"])
def test_callers_may_fork_and_use_threads_and_keep_their_torch_setting(precision):
    run = subprocess.run([sys.executable, "-c", CALLERS, precision], capture_output=True, text=True, timeout=120)
    assert run.stdout.split() == ["5", "5", "5", "1", "5"], run.stderr


def test_inputs_and_earlier_results_are_left_alone(completer, frame):
    inputs, first = copy.deepcopy(frame), completer.complete(*frame, (0, -0.2, -0.25))
    kept = copy.deepcopy(first)
    completer.complete(frame[0][:, ::-1], frame[1][:, ::-1], frame[2])
    assert all(np.array_equal(a, b) for a, b in zip((*inputs, *kept), (*frame, *first), strict=True))


@pytest.mark.parametrize("factor", [0.1, 10])
@pytest.mark.parametrize(("precision", "percentile"), [("fp32", 99.99), ("int8", 99)])  # bytes may tip along edges
def test_scale_does_not_matter(frame, factor, precision, percentile):
    (rgb, sparse, K), completer = frame, DepthCompleter(precision=precision)
    error = np.abs(completer.complete(rgb, sparse * factor, K).depth / factor / completer.complete(*frame).depth - 1)
    print(f"x{factor}: mean {error.mean():.4%}, worst {error.max():.2%}")
    assert np.percentile(error, percentile) < 0.01


def test_the_pre_fill_is_exact_on_the_ground():
    v, u = np.indices((200, 320))
    ground = (900 / (v + 40.0)).astype(np.float32)
    grid = prefill(np.zeros((200, 320, 3), np.uint8), ground * (v % 13 == 0) * (u % 3 == 0), K)
    assert grid.top == 0 and grid.cell == 2
    assert np.allclose(grid.reference[8:88], 900 / (2 * np.arange(8, 88)[:, None] + 40.5), rtol=5e-4)


def test_the_blend_is_a_softmax_on_tensors_floats_and_bytes():
    rng = np.random.default_rng(0)
    step, zero = rng.uniform(0.02, 0.1, CHANNELS).repeat(4), rng.integers(90, 160, CHANNELS).repeat(4)
    coded = rng.integers(0, 256, (5, 21, 4 * CHANNELS), np.uint8)
    head = np.ascontiguousarray((step * (coded - zero)).transpose(2, 0, 1), np.float32)
    features = rng.standard_normal((FEATURES, 10, 42), np.float32)
    cells = torch.pixel_shuffle(torch.from_numpy(head), 2).numpy()
    # Each candidate pays the cost of the compared depth nearest to it. The reference is at 0, and costs nothing.
    values, compared, costs = (
        np.concatenate([part, 0 * part[:1]])
        for part in (features[:CANDIDATES], features[list(COMPARED)], features[COSTS : COSTS + 4])
    )
    cost = np.take_along_axis(costs, np.abs(values[:, None] - compared).argmin(1), 0)
    logits = torch.from_numpy(cells[:10] - 8 * cost / (1 + np.exp(-cells[PARALLAX])))
    expected = (logits.softmax(0).numpy() * values).sum(0) + 0.02 * cells[10]
    plain = torch.cat(blend_maps(torch.from_numpy(head)[None], torch.from_numpy(features)[None]))[:, 0].numpy()
    np.testing.assert_allclose(plain[0], expected, atol=1e-4)
    inputs = features, features[SINGLE:], 2
    for fused in blend_blocks(head, *inputs), blend_blocks(coded, *inputs, step, zero):
        np.testing.assert_allclose(fused, plain, atol=1e-3, rtol=2e-3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_agrees_with_the_cpu(frame):
    gpu, cpu = DepthCompleter(device="cuda"), DepthCompleter(device="cpu", precision="fp32")
    assert gpu.precision == "fp16"
    assert np.mean(np.abs(gpu.complete(*frame).depth / cpu.complete(*frame).depth - 1)) < 1e-3


def test_shipped_weights_are_small_and_say_how_they_were_made():
    assert sum(file.stat().st_size for file in weights_file.SHIPPED.iterdir()) < 3e6
    for name, architecture in weights.ARCHITECTURES.items():
        assert (
            weights.load(name).architecture == architecture
            and Recipe().updated(weights.load(name).recipe | {"start": ""}) == TUNING[name]
        )


def test_foreign_damaged_and_future_weights_are_refused(tmp_path):
    path, good = tmp_path / "model", (weights_file.SHIPPED / "tiny.safetensors").read_bytes()
    header = {"dc_ros_format": "2", "architecture": json.dumps(weights.ARCHITECTURES["base"]), "recipe": "{}"}
    tensors = safetensors.torch.load(good)
    torch.save(tensors, path)
    for content, cause in (
        (path.read_bytes(), "not a dc_ros weights file"),
        (good[:-9], "damaged"),
        (safetensors.torch.save(tensors, header | {"dc_ros_format": "3"}), "format 3"),
        (safetensors.torch.save(tensors, header), "architecture"),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=cause):
            DepthCompleter(path)


TINY = weights.ARCHITECTURES["tiny"]


@pytest.mark.parametrize(
    ("architecture", "cause"),
    [
        (TINY | {"widths": [32, 32, 48, 1000]}, r"encoder.3.0.conv.weight is \(64, 48, 3, 3\)"),
        *[(TINY | {"widths": v}, "widths") for v in ([32, 32, 48, 8000], [32] * 99, [], "32", [32.0] * 4, [0] * 4)],
        *[(TINY | {"depths": v}, "depths") for v in ([0, 1, 1, 10**9], [0, 1, 1], [-1, 1, 1, 1], None)],
        *[(TINY | {"cells_per_radian": v}, "cells_per_radian") for v in (0, -1, "260", None, True, np.nan, 1e99)],
        (TINY | {"history": 1}, "history"),
        (TINY | {"colour": 1}, "colour"),
        ({"family": "EDN", "widths": [8000]}, "widths"),
        ({"family": ["EDN"]}, "family"),
        ({}, "family"),
        ([], "JSON object"),
    ],
)
def test_nothing_is_built_from_a_header_that_is_wrong(architecture, cause, tmp_path, monkeypatch):
    header = {"dc_ros_format": "2", "architecture": json.dumps(architecture), "recipe": "{}"}
    safetensors.torch.save_file(
        safetensors.torch.load_file(weights_file.SHIPPED / "tiny.safetensors"), tmp_path / "w", header
    )
    monkeypatch.setattr(weights, "build", lambda _: pytest.fail("it was built"))
    monkeypatch.setattr(runtime, "guided_layers", lambda *_: pytest.fail("it was built"))
    with pytest.raises(ValueError, match=cause):
        DepthCompleter(tmp_path / "w")


def test_wrong_families_recipes_and_tensors_name_their_cause(tmp_path):
    good = safetensors.torch.load_file(weights_file.SHIPPED / "tiny.safetensors")
    variance = "decoder.0.norm.running_var"
    for header, tensors, cause in (
        ({"architecture": '{"family": "ResNet"}'}, {}, "no family 'ResNet'"),
        ({"architecture": '{"family": "EDN"}'}, {}, "is absent"),
        ({"architecture": "[" * 10**5}, {}, "architecture is not JSON"),
        ({"recipe": "7"}, {}, "recipe"),
        ({}, {variance: -good[variance]}, "negative variance"),
        ({}, {"stem.bias": good["stem.bias"].bfloat16()}, "type BF16"),
        ({}, {"spare": torch.ones(1)}, "should be absent"),
    ):
        header = {"dc_ros_format": "2", "architecture": json.dumps(TINY), "recipe": "{}"} | header
        safetensors.torch.save_file(good | tensors, tmp_path / "w", header)
        with pytest.raises(ValueError, match=cause):
            DepthCompleter(tmp_path / "w")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine where CUDA cannot run")
def test_auto_takes_the_cpu_and_says_so_when_cuda_is_listed_but_cannot_run(frame, monkeypatch, caplog):
    module = weights.load("tiny").model
    expected = DepthCompleter(module).complete(*frame).depth
    assert "CUDA" not in caplog.text
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert np.array_equal(DepthCompleter(module).complete(*frame).depth, expected)
    assert "CUDA is present but cannot run, so the CPU is used" in caplog.text
    with pytest.raises(ValueError, match="'cuda', which cannot run"):
        DepthCompleter(device="cuda")


def test_the_nodes_path_imports_nothing_of_training():
    code = "import sys, dc_ros.stream.warm_up as w; w.Pipeline(w.Settings(), ''); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "onnxruntime" in loaded and "torch" not in loaded
    assert not [name for name in loaded if name.startswith(("dc_ros.learning", "dc_ros.data", "rclpy", "rosbags"))]
