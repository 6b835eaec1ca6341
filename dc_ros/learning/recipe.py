"""Everything that decides what a training run produces. It is stored with the weights."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import msgspec

DEPTH_LOSSES = {"log_l1": 1.5, "l1": 0.4, "rmse": 0.6}
SIGMA_WEIGHT = 0.02


@dataclass(frozen=True)
class Recipe:
    steps: int = 4000
    batch: int = 8
    crop: tuple[int, int] = (64, 128)  # rows and columns of cells
    learning_rate: float = 5e-3
    weight_decay: float = 0.02
    reuse: float = 10.0  # how often a crop is drawn, on average
    pool: int = 2400  # crops
    seed: int = 0
    images: bool = True  # false trains on black images, to measure what the image adds
    start: str = ""  # weights to tune, in place of random ones
    haste: float = 1.0  # how much faster than the others the weights learn that only a history needs
    history_only: bool = False  # keep only what those have learnt, so that a single frame's depth stays the start's
    data: str = "sim"
    scenes: int = 0  # how many the simulator makes, to be met again and again; 0 is no end of them
    samples: int = 500  # for data that has no sparse depth of its own
    losses: dict[str, float] = field(default_factory=lambda: {**DEPTH_LOSSES, "uncertainty": SIGMA_WEIGHT})

    def __post_init__(self) -> None:
        for name in ("steps", "batch", "learning_rate", "haste", "reuse", "pool", "samples"):
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} is {getattr(self, name)}; it must be above 0")
        if self.scenes < 0:
            raise ValueError(f"scenes is {self.scenes}; it must be 0 or more")
        if len(self.crop) != 2 or any(side < 16 or side % 8 for side in self.crop):
            raise ValueError(f"crop is {self.crop}; it must be two multiples of 8, from 16")
        if not self.losses:
            raise ValueError("it has no loss")

    @property
    def views(self) -> tuple[str, ...]:
        """The other views that its losses look at."""
        return tuple(view for view in ("temporal", "stereo") if {view, "photometric"} & set(self.losses))

    def updated(self, values: Mapping[str, Any]) -> "Recipe":
        """Values may be text, as YAML and the command line give them."""
        current = asdict(self)
        for name in values:
            if name not in current:
                raise ValueError(f"a recipe has no '{name}'; it has {', '.join(current)}")
        try:
            return msgspec.convert(current | dict(values), Recipe, strict=False)
        except msgspec.ValidationError as error:
            raise ValueError(f"the recipe is wrong: {error}") from error


_LONG = Recipe(steps=60_000, batch=32, crop=(112, 160), learning_rate=2.5e-3, weight_decay=0.05, reuse=8, pool=6000)
SHIPPED = {"base": replace(_LONG, losses={"log_l1": 2.0, "l1": 0.7, "rmse": 0.3, "uncertainty": 0.04}), "tiny": _LONG}
# What the other weights learn from so few scenes raises the error on real streets, so it is dropped at the end. They
# train all the same: were they frozen, the history's weights would take up the simulator's quirks in their place.
_SHORT = replace(
    SHIPPED["base"],
    history_only=True,
    batch=8,
    crop=(96, 128),
    learning_rate=2e-4,
    haste=15,
    weight_decay=0,
    reuse=2.5,
    pool=1500,
)
TUNING = {"base": replace(_SHORT, steps=3000, scenes=1680), "tiny": replace(_SHORT, steps=3000, scenes=1680)}
FAMILY = Recipe(steps=6000, losses={**DEPTH_LOSSES, "auxiliary": 0.5})
