"""Each loss against a value worked out by hand."""

import math

import pytest
import torch

from dc_ros.learning import losses
from dc_ros.learning.losses.loss_input import LossInput


def grid(*rows):
    return torch.tensor(rows, dtype=torch.float32)[None, None]


def value(name, given):
    return float(losses.build(name)(given))


# Errors of 1, 0.05 and -2, and a pixel without truth.
SMALL = {"depth": grid((2, 1.05), (2, 7)), "truth": grid((1, 1), (4, 0))}
CAMERA = torch.tensor([[10.0, 0, 0]])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("l1", 3.05 / 3),
        ("l2", 5.0025 / 3),
        ("rmse", math.sqrt(5.0025 / 3)),
        ("log_l1", (2 * math.log(2) + math.log(1.05)) / 3),
        ("huber", (0.1 * 0.95 + 0.05**2 / 2 + 0.1 * 1.95) / 3),
        ("berhu", ((1 + 0.16) / 0.8 + 0.05 + (4 + 0.16) / 0.8) / 3),
        ("gradient", 0.95 + 3),
        ("total_variation", (0 + 5.95) / 2 + (0.95 + 5) / 2),
    ],
)
def test_on_four_pixels(name, expected):
    assert value(name, LossInput(**SMALL)) == pytest.approx(expected, rel=1e-5)


def test_uncertainty_is_a_laplace_likelihood():
    laplace = torch.distributions.Laplace(0, 0.3 / 2**0.5)
    expected = -laplace.log_prob(torch.tensor([0.5, 1 - 1 / 1.05, 1])).mean() - math.log(2**0.5)
    assert value("uncertainty", LossInput(**SMALL, sigma=torch.tensor(0.3))) == pytest.approx(float(expected), rel=1e-5)


def test_cross_entropy():
    # Two bins, which meet at a depth of 1.
    given = LossInput(
        grid((1, 1)),
        grid((0.5, 3)),
        extras={"bin_logits": torch.tensor([1.0, 3]).log().view(1, 2, 1, 1).expand(1, 2, 1, 2)},
    )
    assert value("cross_entropy", given) == pytest.approx(-(math.log(0.25) + math.log(0.75)) / 2)
    centre = grid((400 ** (0.5 / 48),))
    assert value("cross_entropy", LossInput(centre, centre)) == pytest.approx(
        math.log(math.sqrt(2 * math.pi)), abs=1e-4
    )


def test_normal_between_planes_at_45_degrees():
    slope = (1 / (1 - torch.arange(4) / 10)).expand(1, 1, 4, 4)  # z = 1 + x
    assert value("normal", LossInput(slope, torch.ones(1, 1, 4, 4), camera=CAMERA)) == pytest.approx(
        1 - 0.5**0.5, abs=1e-5
    )


def test_ssim_of_a_doubled_window():
    # Brightness and contrast each give 2 * 2 / (1 + 4).
    truth = torch.arange(1.0, 10).view(1, 1, 3, 3)
    assert value("ssim", LossInput(2 * truth, truth)) == pytest.approx((1 - 0.8**2) / 2, abs=1e-4)


def test_second_order_and_edge_aware():
    bowl = (torch.arange(4.0) ** 2).expand(1, 1, 4, 4)
    assert value("second_order", LossInput(bowl, bowl)) == 2
    image = grid((0, 1), (0, 1)).expand(1, 3, 2, 2)
    assert value("edge_aware", LossInput(grid((1, 4), (1, 4)), grid((0, 0), (0, 0)), image)) == pytest.approx(
        3 / math.e
    )


@pytest.mark.parametrize(("name", "other"), [("stereo", "stereo"), ("temporal", "temporal"), ("photometric", "stereo")])
def test_photometric(name, other):
    def loss(depth, image, seen):
        pose = torch.eye(4)[None, :3].index_put_(tuple(torch.tensor([[0], [0], [3]])), torch.tensor(0.4))
        return value(
            name,
            LossInput(
                torch.full((1, 1, 8, 200), depth),
                torch.zeros(1, 1, 8, 200),
                image,
                CAMERA,
                others={other: (seen, pose)},
            ),
        )

    image = torch.rand(1, 3, 8, 200, generator=torch.Generator().manual_seed(0))
    assert (
        loss(2.0, image, image.roll(2, 3)) < 0.002 < 0.2 < loss(4.0, image, image.roll(2, 3))
    )  # 10 * 0.4 / 2 = 2 cells
    grey = torch.ones(1, 3, 8, 200)
    assert loss(2.0, 0.4 * grey, 0.8 * grey) == pytest.approx(0.85 * (1 - 0.8) / 2 + 0.15 * 0.4, abs=1e-3)


def test_adversarial_pulls_the_model_against_the_discriminator():
    loss, depth = losses.build("adversarial"), grid((3,)).requires_grad_()
    loss.discriminator = torch.nn.Identity()  # its odds that a depth is real are that depth
    found = loss(LossInput(depth, grid((1,))))
    found.backward()
    assert found.item() == pytest.approx(-math.log(1 / 2) - math.log(1 / 4)) and float(depth.grad) == pytest.approx(
        -1 / 4
    )


def test_auxiliary():
    ones = torch.ones(1, 1, 2, 2)
    extras = {
        "coarse_depth": math.e * ones,
        "image": 0.5 * ones,
        "normals": torch.tensor([1.0, 0, 0]).view(1, 3, 1, 1) * ones,
    }
    assert value("auxiliary", LossInput(ones, ones, ones, CAMERA, extras=extras)) == pytest.approx(1 + 0.25 + 0.2)
