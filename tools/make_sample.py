"""Write the sample of network inputs on which the ranges of int8 are measured. Run it when the features change."""

import numpy as np

from dc_ros.completion.features import FEATURES, SINGLE, STEP, ZERO
from dc_ros.completion.inputs import Reader
from dc_ros.completion.runtime import SAMPLE
from dc_ros.learning.samples import crops
from dc_ros.sim.frames import random_frames

ROWS, COLUMNS, CROP = 3, 6, (32, 48)


def mosaic(history: bool) -> np.ndarray:
    rng, tiles, reader = np.random.default_rng(0), [], Reader(history=history)
    while len(tiles) < ROWS * COLUMNS:
        for frame in list(random_frames(rng, remembered=history))[:1]:
            # Of several crops, that with the most edges.
            drawn = [crop.features[0].float().numpy() for crop in crops(frame, 4, CROP, (), reader, rng)]
            tiles.append(max(drawn, key=lambda features: np.abs(features[:4]).mean()))
    features = np.block([tiles[row::ROWS] for row in range(ROWS)])[: FEATURES if history else SINGLE]
    return np.rint(features / STEP + ZERO).clip(0, 255).astype(np.uint8)


def main() -> None:
    np.savez_compressed(SAMPLE, single=mosaic(False), history=mosaic(True))


if __name__ == "__main__":
    main()
