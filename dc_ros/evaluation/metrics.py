"""KITTI's measures: each is taken per image, over every pixel with a truth, and then averaged."""

import numpy as np


def errors(depth: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    known = (truth > 0) & (truth < np.inf)
    estimate, truth = depth[known].astype(np.float64), truth[known].astype(np.float64)
    error, inverse_error = 1000 * (estimate - truth), 1000 * (1 / estimate - 1 / truth)
    ratio = np.maximum(estimate / truth, truth / estimate)
    return {
        "rmse_mm": float(np.sqrt(np.mean(error**2))),
        "mae_mm": float(np.mean(np.abs(error))),
        "irmse_per_km": float(np.sqrt(np.mean(inverse_error**2))),
        "imae_per_km": float(np.mean(np.abs(inverse_error))),
        "rel": float(np.mean(np.abs(estimate - truth) / truth)),
        **{f"delta{power}": float(np.mean(ratio < 1.25**power)) for power in (1, 2, 3)},
    }


def mean_of(rows: list[dict[str, float]]) -> dict[str, float]:
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
