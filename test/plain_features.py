"""The network's features in plain, slow NumPy. The kernels of the pre-fill are held against this."""

import numpy as np

UP, DOWN, LEFT, RIGHT = -1, 1, -1, 1
QUADRANTS = [(UP, LEFT), (UP, RIGHT), (DOWN, LEFT), (DOWN, RIGHT)]


class Returns:
    """The nearest return of each cell that has one, in the order of the pixels."""

    def __init__(self, sparse, cell, rows, columns):
        self.rows, self.columns, cells = rows, columns, {}
        for v, u in zip(*np.nonzero(sparse), strict=True):
            cells.setdefault((v // cell, u // cell), []).append((sparse[v, u], v))
        self.y, self.x = np.array(list(cells)).T
        depth, v = np.array([min(found) for found in cells.values()]).T
        self.inverse, self.height = 1 / depth, (v + 0.5) / cell - 0.5
        self._measure_slopes()
        self._find_envelopes()

    def nearest(self, y, x, vertical, horizontal):
        """The distance and index of the nearest return in a quadrant, borders included. Columns count double."""
        y, x = np.clip(y, 0, self.rows - 1), np.clip(x, 0, self.columns - 1)
        down, across = vertical * (self.y - y), horizontal * (self.x - x)
        distances = np.where((down >= 0) & (across >= 0), down + 2 * across, np.inf)
        return distances.min(), distances.argmin()

    def _measure_slopes(self):
        count = len(self.x)
        self.slope, gaps = {UP: np.zeros(count), DOWN: np.zeros(count)}, np.full(count, np.inf)
        for i, (y, x) in enumerate(zip(self.y, self.x, strict=True)):
            for vertical in (UP, DOWN):
                found = [self.nearest(y + vertical, x, vertical, side) for side in (LEFT, RIGHT)]
                others = [j for distance, j in found if distance < np.inf and self.y[j] != y]
                leans = [(abs(self.x[j] - x) + 0.01) / abs(self.y[j] - y) for j in others]
                if leans and min(leans) < 2.5:  # the next ring
                    j = others[np.argmin(leans)]
                    self.slope[vertical][i] = (self.inverse[j] - self.inverse[i]) / (self.height[j] - self.height[i])
                    gaps[i] = min(gaps[i], abs(self.y[j] - y))
        lone = np.isinf(gaps)
        gaps[lone] = 0
        usual = max(np.quantile(gaps[~lone] if lone.sum() < count // 2 else gaps, 0.5, method="lower"), 1)
        self.spacing = np.clip(gaps, usual, 4 * usual)
        gentler = np.median([self.slope[UP], self.slope[DOWN], np.zeros(count)], axis=0)
        self.inverse = self.inverse - (self.height - self.y) * gentler  # at the centre of the cell

    def _find_envelopes(self):
        """For each return, as indices: the nearest and farthest of its neighbours, and the nearest of theirs."""
        around = []
        for i, (y, x) in enumerate(zip(self.y, self.x, strict=True)):
            aside = int(self.spacing[i] / 2) + 1
            found = [self.nearest(*at, v, h) for v, h in QUADRANTS for at in ((y + v, x), (y, x + h * aside))]
            around.append([i, *(j for distance, j in found if distance < np.inf)])
        self.near = np.array([self.closest(group) for group in around])
        self.far = np.array([self.farthest(group) for group in around])
        self.wide = np.array([self.closest(self.near[group]) for group in around])

    def closest(self, group):
        return group[np.argmax(self.inverse[group])]

    def farthest(self, group):
        return group[np.argmin(self.inverse[group])]


def at_zero(places, values):
    """Linear between two values, and held beyond them."""
    return np.interp(0, places, values) if places[1] - places[0] > 1e-3 else np.mean(values)


FOCAL = 390  # in cells, as the tests have it


def cell_features(returns, image, y, x, elevation):
    """One cell's features, reference depth, and whether it is supported. `image` has a pixel a cell."""
    found = [returns.nearest(y, x, *quadrant) for quadrant in QUADRANTS]
    halves = min(found[:2]), min(found[2:])
    distance, nearest = min(halves)
    spacing, between = returns.spacing[nearest], max(halves)[0] < np.inf
    supported = distance <= (1.5 * spacing + 3 if between else 0.5 * spacing + 2)

    above, below = (index if gap < np.inf else nearest for gap, index in halves)
    stand_ins = above, above, below, below
    sources = np.array([i if gap < np.inf else other for (gap, i), other in zip(found, stand_ins, strict=True)])
    dx, dy, inverse = returns.x[sources] - x, returns.y[sources] - y, returns.inverse[sources]
    heights, levels = ([at_zero(dx[:2], values[:2]), at_zero(dx[2:], values[2:])] for values in (dy, inverse))
    reference = at_zero(heights, levels)

    def continued(i, vertical):
        own = returns.inverse[i]
        return np.clip(own + returns.slope[vertical][i] * (y - returns.y[i]), 0.2 * own, 3 * own)

    def colour(y, x):
        return np.round(255 * np.sqrt(image[y, x] / 255))

    near, far = returns.closest(returns.near[sources]), returns.farthest(returns.far[sources])
    envelopes = returns.inverse[[near, far, returns.closest(returns.wide[sources])]]
    candidates = np.array([*inverse, continued(above, UP), continued(below, DOWN), *envelopes])
    distances = np.abs([dy[0] + dy[1], dy[2] + dy[3], dx[0] + dx[2], dx[1] + dx[3]])
    gaps = np.array([np.abs(colour(returns.y[i], returns.x[i]) - colour(y, x)).sum() for i in (*sources, near, far)])
    supported |= (
        between and gaps[:4].max() <= 73 and colour(y, x).mean() > 63.75 and max(distance, *abs(dx)) <= 0.12 * FOCAL
    )
    features = [
        *np.log(reference / candidates),
        *(2 * distances / (distances + 16)),
        distance == 0,
        2 * elevation,
        *(colour(y, x) / 127.5 - 1),
        *(2 * gaps / (gaps + 100)),
    ]
    return np.array(features), 1 / reference, supported
