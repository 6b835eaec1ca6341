"""Write the sample of network inputs on which the ranges of int8 are measured. Run it when the features change."""

import numpy as np

from dc_ros.completion.features import STEP, ZERO
from dc_ros.completion.prefill import CELLS_PER_RADIAN
from dc_ros.completion.runtime import SAMPLE
from dc_ros.learning.samples import crops
from dc_ros.sim.frames import random_frames

ROWS, COLUMNS, CROP = 3, 6, (32, 48)


def main() -> None:
    rng, tiles = np.random.default_rng(0), []
    while len(tiles) < ROWS * COLUMNS:
        for frame in list(random_frames(rng))[:1]:
            # Of several crops, that with the most edges.
            drawn = [crop.features[0].float().numpy() for crop in crops(frame, 4, CROP, (), CELLS_PER_RADIAN, rng)]
            tiles.append(max(drawn, key=lambda features: np.abs(features[:4]).mean()))
    mosaic = np.block([tiles[row::ROWS] for row in range(ROWS)])
    np.savez_compressed(SAMPLE, codes=np.rint(mosaic / STEP + ZERO).clip(0, 255).astype(np.uint8))


if __name__ == "__main__":
    main()
