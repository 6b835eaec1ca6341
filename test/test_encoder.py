"""The image encoder: its graph, `dc-ros prepare`, and doing without it."""

import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest
from halls import recorded, room, rover, scanned
from support import serve, settings_with

from dc_ros.cli import main
from dc_ros.completion.layers import INPUT
from dc_ros.completion.runtime import open_session
from dc_ros.geometry.rigid import apply
from dc_ros.recordings.replay import Replay
from dc_ros.stream.health import StreamHealth
from dc_ros.vision.dinov2 import encoder_graph
from dc_ros.vision.encoder import CHECKSUM, FILE
from dc_ros.vision.view import View


def test_the_graph_computes_what_torchs_own_transformer_does():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    patch, first, places = torch.nn.Conv2d(3, 384, 14, 14), torch.randn(1, 1, 384), torch.randn(1, 1 + 37 * 37, 384)
    tensors = {"embeddings.cls_token": first, "embeddings.position_embeddings": places}
    tensors |= {f"embeddings.patch_embeddings.projection.{name}": each for name, each in patch.state_dict().items()}
    rgb = np.random.default_rng(0).integers(0, 256, (28, 42, 3)).astype("f4")
    normalised = (rgb / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    grid = torch.nn.functional.interpolate(
        places[:, 1:].reshape(1, 37, 37, 384).permute(0, 3, 1, 2), (2, 3), mode="bilinear"
    )
    patches = patch(torch.tensor(normalised).float().permute(2, 0, 1)[None]) + grid
    tokens, expected = torch.cat([first + places[:, :1], patches.flatten(2).transpose(1, 2)], 1), []
    for block in range(12):
        layer = torch.nn.TransformerEncoderLayer(384, 6, 1536, 0, "gelu", 1e-6, batch_first=True, norm_first=True)
        tokens, own = (
            layer(tokens),
            {"layer_scale1.lambda1": torch.full([384], 0.5), "layer_scale2.lambda1": torch.ones(384)},
        )
        for kind in ("weight", "bias"):
            parts = zip(("query", "key", "value"), getattr(layer.self_attn, f"in_proj_{kind}").chunk(3), strict=True)
            own |= {f"attention.attention.{name}.{kind}": each for name, each in parts}
            own[f"attention.output.dense.{kind}"] = 2 * getattr(layer.self_attn.out_proj, kind)
            modules = {"norm1": layer.norm1, "norm2": layer.norm2, "mlp.fc1": layer.linear1, "mlp.fc2": layer.linear2}
            own |= {f"{name}.{kind}": getattr(module, kind) for name, module in modules.items()}
        tensors |= {f"encoder.layer.{block}.{name}": each for name, each in own.items()}
        expected += [torch.nn.functional.layer_norm(tokens, [384])] * (block in (5, 11))
    graph = encoder_graph({name: each.detach().numpy() for name, each in tensors.items()})
    (found,) = open_session(graph, 1).run(None, {INPUT: rgb.reshape(2, 14, 3, 42)})
    assert np.abs(found - torch.cat(expected, 2).detach().numpy()).mean() < 0.03


def test_a_view_is_upright_and_shows_each_point_where_its_intrinsics_say():
    rng = np.random.default_rng(0)
    for _ in range(40):
        (height, width), angle = rng.integers(200, 700, 2), rng.uniform(0, 2 * np.pi)
        K, up = (
            np.array([[300, 0, 0.45 * width], [0, 320, 0.55 * height], [0, 0, 1]]),
            [np.sin(angle), np.cos(angle), 0],
        )
        rgb, (u, v) = np.zeros((height, width, 3), np.uint8), rng.integers(20, (width - 20, height - 20))
        rgb[v - 9 : v + 10, u - 9 : u + 10] = 255
        view = View.of(rgb, K, np.array(up))
        seen = view.K @ apply(view.view_from_camera, np.linalg.solve(K, [u, v, 1])[None])[0]
        weights = view.colours()[..., 0] / view.colours()[..., 0].sum()
        assert [(weights * each).sum() for each in np.indices(view.shape)[::-1]] == pytest.approx(seen[:2], abs=0.1)
        assert (view.view_from_camera[:3, :3] @ up)[1] < -0.7 and min(view.K.diagonal()) > 0


@pytest.mark.parametrize("damage", ["missing", "cut short", "one bit", "no checksum"])
def test_without_a_whole_encoder_the_floor_is_unknown_and_the_fix_is_named(encoder, tmp_path, damage):
    folder = tmp_path / "encoder"
    if damage != "missing":
        shutil.copytree(encoder, folder)
        content = bytearray((folder / FILE).read_bytes())
        content[10**6] ^= damage == "one bit"
        (folder / FILE).write_bytes(content[: 10**7 if damage == "cut short" else None])
    if damage == "no checksum":
        (folder / CHECKSUM).unlink()
    replay = Replay(scanned(rover(room(), frames=3)), settings_with(encoder=str(folder)))
    result, health = list(replay.results())[-1], StreamHealth([replay.intake.inputs["image"]], {})
    assert not (result.depth[-30:] > 0).any() and np.isnan(result.surroundings.scan.clear).all()
    assert len(result.surroundings.marks) > 20
    health.served(result.served(0))
    fix = f"Run dc-ros prepare --encoder {folder}"
    assert fix in health.report(0, 0, {}).problems["encoder"] and any(fix in note for note in replay.notes())


def test_no_encoder_is_missed_when_none_is_wanted_or_the_lidar_covers_the_floor(street, tmp_path):
    assert not serve(scanned(rover(room(), frames=2)), encoder="none")[-1].blindness
    assert not serve(street.until(0.3), encoder=str(tmp_path))[-1].blindness
    assert serve(recorded(rover(room(), frames=2)), encoder=str(tmp_path))[-1].blindness


def test_prepare_refuses_other_weights_and_keeps_the_encoder_that_it_has(encoder, tmp_path, caplog):
    folder, weights = shutil.copytree(encoder, tmp_path / "encoder"), tmp_path / "model.safetensors"
    weights.write_bytes(b"something else")
    assert main(["prepare", "--encoder", str(folder), "--weights", str(weights)]) == 1
    assert "is not the model.safetensors of facebook/dinov2-small" in caplog.text
    assert (folder / FILE).read_bytes() == (encoder / FILE).read_bytes()


def test_prepare_needs_the_hub_only_once_and_says_what_to_do_without_it(encoder, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "HF_HOME": str(tmp_path / "hub")}
        again, first = (
            subprocess.run(
                [sys.executable, "-m", "dc_ros", "prepare", "--encoder", folder],
                env=os.environ | hub | {"HF_HUB_OFFLINE": "1"},
                capture_output=True,
                text=True,
                timeout=600,
            )
            for folder in (encoder, tmp_path / "new")
        )
    assert again.returncode == 0 and "Fetching" not in again.stdout
    assert first.returncode == 1 and "--weights" in first.stderr and "Traceback" not in first.stderr
    assert not (tmp_path / "new").exists()
