"""Each family's defining property, and that its weights run like any others."""

import numpy as np
import pytest
import torch
from support import serve

from dc_ros import DepthCompleter
from dc_ros.cli import main
from dc_ros.completion.inputs import Reader
from dc_ros.learning.learner import Learner
from dc_ros.learning.recipe import FAMILY
from dc_ros.learning.samples import crops, join
from dc_ros.networks import families, weights
from dc_ros.networks.families import dedn, gldp, isnr, lfpc, ncnn, sacnn, three_dac
from dc_ros.networks.families.blocks import Inputs
from dc_ros.networks.maps import rays_of
from dc_ros.sim.frames import random_frames

SIZE = (1, 1, 32, 32)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def inputs():
    mask, fill = (torch.rand(SIZE) < 0.1).float(), torch.randn(SIZE)
    return Inputs(torch.rand(1, 3, 32, 32), fill * mask, mask, fill, rays_of(torch.tensor([[50.0, 16, 16]]), fill))


@pytest.fixture(scope="module")
def batch():
    rng = np.random.default_rng(1)
    return join(crops(next(random_frames(rng)), 2, (32, 48), (), Reader(), rng))


@pytest.mark.parametrize("name", families.FAMILIES)
def test_it_learns_and_its_weights_are_never_trusted_when_wrong(name, batch, street, tmp_path):
    learner = Learner(families.build(name), FAMILY, torch.device("cpu"))
    history = [float(learner.step(batch, 0.1)["log_l1"]) for _ in range(12)]
    assert min(history[1:]) < history[0]
    weights.save(weights.Weights(learner.model, {"family": name}, {}), tmp_path / "w")
    frame, (good,) = street.until(0.1), serve(street.until(0.1))
    (result,) = serve(frame, model=str(tmp_path / "w"))
    both = np.isfinite(result.depth) & np.isfinite(good.depth)
    assert np.mean(np.abs(result.depth / good.depth - 1)[both] > 0.1) < 0.02


@pytest.mark.parametrize("name", families.FAMILIES)
def test_it_runs_in_16_bits(name):
    rng, model = np.random.default_rng(0), families.build(name)
    sparse = np.float32(rng.uniform(4, 6, (32, 48)) * (rng.random((32, 48)) < 0.1))
    frame = rng.integers(0, 255, (32, 48, 3), np.uint8), sparse, np.diag([60.0, 60, 1])
    exact = DepthCompleter(model, "cpu", precision="fp32").complete(*frame).depth
    for precision in ("fp16", "bf16"):
        assert np.mean(np.abs(DepthCompleter(model, precision=precision).complete(*frame).depth / exact - 1)) < 0.01


def test_models_lists_them_all(capsys):
    assert main(["models"]) == 0
    listed = {line.split("|")[1].strip() for line in capsys.readouterr().out.splitlines()}
    assert listed >= {
        "base",
        "tiny",
        "SACNN",
        "NCNN",
        "TwAI",
        "EDN",
        "C2RP",
        "DEN",
        "DEDN",
        "GLDP",
        "3DAC",
        "ISNR",
        "LfPC",
        "RDM",
        "SPM",
    }


@pytest.mark.parametrize("name", families.FAMILIES)
def test_only_the_guided_see_the_image(name, inputs):
    model = families.build(name)
    same = torch.equal(model.predict(inputs)[0], model.predict(inputs._replace(rgb=1 - inputs.rgb))[0])
    assert same == (name in ("SACNN", "NCNN", "TwAI"))


def test_sparse_convolution_ignores_what_is_masked_and_how_much(inputs):
    conv, x = sacnn.SparseConv(1, 4, 3), torch.randn(SIZE)
    assert torch.equal(conv(x, inputs.mask)[0], conv(x + 9 * (1 - inputs.mask), inputs.mask)[0])
    torch.nn.init.ones_(conv.conv.weight)
    result, mask = conv(torch.full(SIZE, 3.0), inputs.mask)
    assert torch.allclose(result, 3 * mask) and mask.sum() > inputs.mask.sum()


def test_normalized_convolution_averages_by_confidence(inputs):
    conv = ncnn.NormalizedConv(1, 1, 3)
    torch.nn.init.zeros_(conv.weight)
    x, confidence = conv(torch.tensor([[[[2.0, 99, 8]]]]), torch.tensor([[[[1.0, 0, 0.5]]]]))
    assert (x[0, 0, 0, 1].item(), confidence[0, 0, 0, 1].item()) == pytest.approx((4, 1.5 / 9))


def test_twai_reconstructs_the_image_only_in_training(inputs):
    model = families.build("TwAI")
    model.predict(inputs)[1]["image"].sum().backward()
    assert model.encoder.stages[0][0].conv.weight.grad.any() and not model.eval().predict(inputs)[1]


def test_early_fusion_mixes_at_once_and_late_fusion_in_the_decoder(inputs):
    def encodings(model, encoder):
        seen = []
        encoder.register_forward_hook(lambda _, __, levels: seen.append(levels[0]))
        for rgb in (inputs.rgb, 1 - inputs.rgb):
            model.predict(inputs._replace(rgb=rgb))
        return seen

    early, late = families.build("EDN"), families.build("DEN")
    assert not torch.equal(*encodings(early, early.net.encoder)) and torch.equal(*encodings(late, late.depth_encoder))


def test_refinement_and_residual_are_corrections(inputs):
    refined, residual = families.build("C2RP"), families.build("RDM")
    for parameter in (*refined.refine.head.parameters(), *residual.net.head.parameters()):
        torch.nn.init.zeros_(parameter)
    depth, extras = refined.predict(inputs)
    assert torch.equal(depth, extras["coarse_depth"]) and torch.equal(residual.predict(inputs)[0], inputs.fill)


def test_guided_kernels_change_only_where_the_guide_does():
    conv, x, guide = dedn.GuidedConv(8), torch.randn(1, 8, 6, 6), torch.randn(1, 8, 6, 6)
    other = guide.clone()
    other[..., 2, 3] += 1
    assert (conv.filter(x, guide) != conv.filter(x, other)).any(1)[0].nonzero().tolist() == [[2, 3]]


def test_confidence_merges():
    assert gldp.merge(torch.tensor([[2.0, 6]]), torch.tensor([[1.0, 3]]).log()).item() == pytest.approx(5)


def test_3d_neighbours_do_not_cross_a_depth_edge(inputs):
    conv, x, points = three_dac.ContinuousConv(4), torch.randn(1, 4, 32, 32), inputs.rays.clone()
    points[..., 16:] *= 3
    other = torch.cat([x[..., :16], -x[..., 16:]], 3)
    first, second = (conv(features, points, torch.ones(SIZE)) for features in (x, other))
    assert torch.equal(first[..., :16], second[..., :16]) and not torch.equal(first, second)


def test_a_plane_with_its_normal_stays_a_plane(inputs):
    normals = torch.tensor([0.36, -0.48, -0.8]).view(1, 3, 1, 1).expand(1, 3, 32, 32)
    depth = (-5 / (normals * inputs.rays).sum(1, keepdim=True)).log()
    assert torch.allclose(
        isnr.along_planes(depth, normals, inputs.rays, torch.randn(1, 9, 32, 32), 2), depth, atol=1e-5
    )


def test_the_point_encoder_takes_any_order_and_shares_context():
    encoder, points, mask, order = lfpc.PointEncoder(), torch.randn(1, 20, 4), torch.ones(1, 20, 1), torch.randperm(20)
    assert torch.allclose(encoder(points[:, order], mask), encoder(points, mask)[:, order], atol=1e-6)
    assert not torch.allclose(encoder(points[:, :2], mask[:, :2]), encoder(points, mask)[:, :2])


@pytest.mark.parametrize(("name", "channels"), [("SPM", 9), ("SPM-nonlocal", 13), ("SPM-dynamic", 21)])
def test_propagation_keeps_a_constant_and_its_anchors(name, channels, inputs):
    model, guide, constant = families.build(name), torch.randn(1, channels, 32, 32), torch.full(SIZE, 2.0)
    assert torch.allclose(model.propagate(constant, guide, constant * inputs.mask, inputs.mask), constant)
    spread = model.propagate(constant, guide, inputs.sparse, inputs.mask)
    assert torch.allclose(spread * inputs.mask, inputs.sparse) and (spread != 2).float().mean() > 0.9
