"""What a loss may look at."""

from dataclasses import dataclass, field

import torch
from torch import Tensor


@dataclass
class LossInput:
    """Maps are [batch, channels, rows, columns]."""

    depth: Tensor
    truth: Tensor  # 0 where unknown, infinite where there is no surface in reach
    image: Tensor | None = None  # 0 to 1
    camera: Tensor | None = None  # [batch, 3]: focal length and principal point
    sigma: Tensor | None = None  # relative to depth
    extras: dict[str, Tensor] = field(default_factory=dict)
    others: dict[str, tuple[Tensor, Tensor]] = field(
        default_factory=dict
    )  # an image and [batch, 3, 4] other_from_camera

    def __post_init__(self) -> None:
        self.known = (self.truth > 0) & (self.truth < torch.inf)
        self.target = self.truth.where(self.known, self.depth.detach())  # no error where nothing is known
        self.error = self.depth - self.target

    def mean(self, values: Tensor, where: Tensor | None = None) -> Tensor:
        """Over the pixels with a truth, or over `where`."""
        where = self.known if where is None else where
        return (values * where).sum() / where.sum().clamp(min=1)


def required(value: Tensor | None, what: str) -> Tensor:
    if value is None:
        raise ValueError(f"a loss in the recipe needs {what}, which this model or data does not give")
    return value
