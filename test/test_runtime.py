"""int8, exported files, and life without torch."""

import os
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from golden_weights import write_family
from support import serve
from test_golden import EXPECTED, FRAME, GOLDEN, GUIDED, SHAPES, TIGHT, depth_and_sigma, error

from dc_ros import DepthCompleter
from dc_ros.cli import main
from dc_ros.completion import graphs, runtime, weights_file
from dc_ros.completion.features import FEATURES, SINGLE
from dc_ros.completion.layers import guided_layers
from dc_ros.networks import weights

WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from dc_ros.cli import main; sys.exit(main())"
ON_HASWELL = """
import sys, llvmlite.binding, numpy, dc_ros
assert llvmlite.binding.get_host_cpu_name() == "haswell"
numpy.save(sys.argv[2], dc_ros.DepthCompleter().complete(**numpy.load(sys.argv[1])).depth)
"""


@pytest.fixture(scope="module")
def frame(street):
    view = serve(street, "project")[0]
    return view.rgb, view.sparse, view.K


@pytest.mark.parametrize("model", ["base", "tiny"])
def test_int8_is_close_to_fp32(frame, model):
    coded, exact = DepthCompleter(model), DepthCompleter(model, precision="fp32")
    assert (coded.device, coded.precision) == ("cpu", "int8")
    found, expected = coded.complete(*frame), exact.complete(*frame)
    assert error(found.depth[expected.trusted], expected.depth[expected.trusted]) < 0.002  # a quarter of sigma's floor
    assert np.mean(found.trusted == expected.trusted) > 0.98


@pytest.mark.parametrize(
    ("widths", "depths"), [([8], [0]), ([5, 3], [2, 0]), ([8, 4, 12, 4, 8, 4], [0, 1, 0, 2, 0, 1])]
)
def test_any_guided_architecture_gives_what_torch_gives(frame, widths, depths, tmp_path):
    torch.manual_seed(0)
    architecture = {"family": "guided", "widths": widths, "depths": depths}
    weights.save(weights.Weights(weights.build(architecture), architecture, {}), tmp_path / "w")
    on_torch = DepthCompleter(weights.load(tmp_path / "w").model, "cpu", precision="fp32")
    expected = on_torch.complete(*frame).depth
    for precision, limit in ("fp32", 1e-5), ("int8", 5e-3):
        completer = DepthCompleter(tmp_path / "w", precision=precision)
        assert error(completer.complete(*frame).depth, expected) < limit and completer.parameters == on_torch.parameters


def test_the_sample_has_todays_features():
    assert [len(codes) for codes in np.load(runtime.SAMPLE).values()] == [SINGLE, FEATURES], "run tools/make_sample.py"


def test_no_pair_of_products_can_saturate_16_bits():
    import onnx

    stored = weights_file.read(weights_file.locate("base"))
    layers = guided_layers(stored.tensors, stored.architecture["depths"])
    graph = onnx.load_from_string(graphs.int8_graph(layers, runtime.measured_codings(layers))).graph
    signed = [onnx.numpy_helper.to_array(x) for x in graph.initializer if x.data_type == onnx.TensorProto.INT8]
    assert 2**14 < 2 * 255 * max(int(np.abs(x.astype(int)).max()) for x in signed) < 2**15


@pytest.mark.skipif(
    not (shutil.which("qemu-x86_64") and os.environ.get("DC_ROS_TEST_QEMU")),
    reason="takes minutes: install qemu-user and set DC_ROS_TEST_QEMU",
)
def test_int8_gives_the_same_depth_without_vnni(tmp_path):
    # Outside the venv: the ROS wheels in it would start Python again, without the emulator.
    python, environment = os.path.realpath(sys.executable), os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    emulated = ["qemu-x86_64", "-cpu", "Haswell", python, "-c", ON_HASWELL, GOLDEN / "frame.npz", tmp_path / "d.npy"]
    subprocess.run(emulated, env=environment | {"NUMBA_CPU_NAME": "generic"}, check=True, timeout=900)
    assert error(np.load(tmp_path / "d.npy"), DepthCompleter().complete(**FRAME).depth) < 0.002


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (GOLDEN / "family.safetensors", {"precision": "int8"}, "not family SACNN"),
        ("base", {"precision": "int8", "device": "cuda"}, "not device cuda"),
        ("base", {"precision": "int4"}, "precision is 'int4'"),
        ("base", {"device": "gpu"}, "device is 'gpu'"),
    ],
)
def test_a_runtime_that_cannot_be_had_is_refused(model, options, cause):
    with pytest.raises(ValueError, match=cause):
        DepthCompleter(model, **options)


def without_torch(*arguments):
    return subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH, *arguments], capture_output=True, text=True, timeout=300
    )


def test_an_exported_model_runs_on_its_own_cells(frame, tmp_path):
    path = tmp_path / "tiny.onnx"
    assert main(["export", "--model", "tiny", str(path)]) == 0 and b"guided.py" not in path.read_bytes()
    assert onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map["cells_per_radian"] == "260"
    exported, stored = DepthCompleter(path), DepthCompleter("tiny", precision="fp32")
    found, expected = exported.complete(*frame), stored.complete(*frame)
    assert error(found.depth, expected.depth) < TIGHT and error(found.sigma, expected.sigma) < 10 * TIGHT
    assert exported.parameters == stored.parameters
    path.write_bytes(path.read_bytes()[:-999])
    with pytest.raises(ValueError, match="damaged"):
        DepthCompleter(path)


@pytest.mark.parametrize("family", SHAPES if os.environ.get("DC_ROS_TEST_EXPORTS") else ["SACNN", "NCNN"])
def test_an_exported_family_gives_its_golden_depth(family, tmp_path):
    stored, path = write_family(tmp_path / "w", family, SHAPES[family]), tmp_path / "w.onnx"
    assert main(["export", "--model", str(stored), str(path)]) == 0
    assert error(depth_and_sigma(path)[0][::2, ::2], EXPECTED[family]) < TIGHT


def test_stored_weights_serve_a_bag_without_torch(tmp_path):
    done = without_torch("run", GOLDEN / "input_bag", "-o", tmp_path / "out", "--model", GUIDED)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        (["train"], "train"),
        (["adapt"], "train"),
        (["export", "never.onnx"], "export"),
        (["models"], "torch"),
        (["eval", GOLDEN / "input_bag", "--model", GOLDEN / "family.safetensors"], "torch"),
    ],
)
def test_what_needs_torch_names_its_extra(arguments, extra):
    done = without_torch(*arguments)
    assert f'pip install ".[{extra}]"' in done.stdout + done.stderr and "Traceback" not in done.stderr
