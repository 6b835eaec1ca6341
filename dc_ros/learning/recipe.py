"""Everything that decides what a training run produces. It is stored with the weights."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Recipe:
    steps: int = 4000
    batch: int = 8
    crop: tuple[int, int] = (64, 128)  # rows and columns of cells
    learning_rate: float = 3e-3
    weight_decay: float = 0.02
    reuse: float = 10  # how often a crop is drawn, on average
    pool: int = 2400  # crops
    seed: int = 0
    images: bool = True  # false trains on black images, to measure what the image adds
    data: str = "simulator"
    losses: dict[str, float] = field(default_factory=lambda: {"log_l1": 2, "l1": 0.5, "rmse": 0.3, "uncertainty": 0.02})
