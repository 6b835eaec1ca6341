"""Losses by the names that recipes use. Each takes a LossInput and gives a scalar."""

from collections.abc import Callable

from torch import Tensor

from dc_ros.learning.losses import auxiliary, depth, photometric, smoothness, structure
from dc_ros.learning.losses.adversarial import Adversarial
from dc_ros.learning.losses.loss_input import LossInput

Loss = Callable[[LossInput], Tensor]
_PLAIN: tuple[Loss, ...] = (
    *(depth.l1, depth.log_l1, depth.l2, depth.rmse, depth.huber, depth.berhu, depth.cross_entropy, depth.uncertainty),
    *(structure.gradient, structure.normal, structure.ssim),
    *(smoothness.total_variation, smoothness.second_order, smoothness.edge_aware),
    *(photometric.photometric, photometric.temporal, photometric.stereo),
    auxiliary.auxiliary,
)
NAMES = (*(loss.__name__ for loss in _PLAIN), "adversarial")


def build(name: str) -> Loss:
    if name not in NAMES:
        raise ValueError(f"there is no loss '{name}'; there are {', '.join(NAMES)}")
    return Adversarial() if name == "adversarial" else _PLAIN[NAMES.index(name)]
