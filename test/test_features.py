import numpy as np
import pytest
from plain_features import Returns, cell_features

from dc_ros.completion.features import CANDIDATES, STEP, ZERO
from dc_ros.completion.prefill import MOST_COLUMNS, cell_size, prefill
from dc_ros.completion.returns import keys_hold
from dc_ros.limits import MAX_PIXELS, MAX_SIDE

ROWS, COLUMNS = 48, 56


def scene(pattern, cell):
    rng = np.random.default_rng(cell)
    v, u = np.indices((ROWS * cell, COLUMNS * cell))
    rings = ((v + u // 9) % (7 * cell) == 0) & (u % 3 == 0) & (v > 15 * cell)
    hits = rings if pattern == "rings" else rng.random(v.shape) < 0.03 / cell**2
    # The pre-fill keeps 12 bits of a depth's ratio to the first. These need no more, and none comes twice.
    sparse, inverses = np.zeros(v.shape, np.float32), rng.choice(np.arange(600, 4096), hits.sum(), replace=False)
    sparse[hits] = 8192 / np.array([512, *inverses[1:]])
    image = rng.integers(0, 256, (ROWS, COLUMNS, 3), np.uint8)
    K = np.array([[390.0 * cell, 0, 30], [0, 390 * cell, 20], [0, 0, 1]])
    return image, image.repeat(cell, 0).repeat(cell, 1), sparse, K


@pytest.mark.parametrize("cell", [1, 3])
@pytest.mark.parametrize("pattern", ["rings", "scattered"])
def test_the_kernels_give_the_plain_features(pattern, cell):
    image, rgb, sparse, K = scene(pattern, cell)
    grid, returns = prefill(rgb, sparse, K, threads=2), Returns(sparse, cell, ROWS, COLUMNS)
    assert grid.cell == cell
    for row, x in np.random.default_rng(0).integers(grid.reference.shape, size=(600, 2)):
        y = grid.top + row
        elevation = ((y + 0.5) * cell - 0.5 - K[1, 2]) / K[1, 1]
        features, reference, supported = cell_features(returns, image, y, x, elevation)
        np.testing.assert_allclose(grid.features[:, row, x], features, rtol=2**-8, atol=3e-4)  # bfloat16
        assert grid.reference[row, x] == pytest.approx(reference, rel=1e-4) and grid.supported[row, x] == supported


def test_the_bytes_are_the_features_in_blocks():
    _, *frame = scene("scattered", 1)
    plain, coded = prefill(*frame), prefill(*frame, coded=True)
    assert np.array_equal(coded.features, plain.features[:CANDIDATES])
    for corner, (down, right) in enumerate([(0, 0), (0, 1), (1, 0), (1, 1)]):
        decoded = (coded.codes[..., corner::4].transpose(2, 0, 1) - float(ZERO)) * STEP
        np.testing.assert_allclose(decoded, plain.features[:, down::2, right::2].clip(-2, 2 - STEP), atol=0.8 * STEP)


def test_the_keys_hold_every_image_that_is_served():
    for height, width in np.random.default_rng(0).integers(1, MAX_SIDE + 1, (20_000, 2)):
        if height * width <= MAX_PIXELS:
            cell = cell_size(np.eye(3), height, width, 5000)
            rows, columns = (max(-(-side // (8 * cell)) * 8, 16) for side in (int(height), int(width)))
            assert columns <= MOST_COLUMNS and keys_hold(rows, columns)
    assert not keys_hold(1000, 1000) and not keys_hold(16, 2000)
