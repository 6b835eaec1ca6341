"""The returns on a grid of cells: which lie around each cell, and what each knows of its neighbours.

A cell's neighbours are the nearest return in each of its four quadrants. That needs no notion of
rings, so it serves rosettes and scattered points too.
"""

import numpy as np

from dc_ros.kernels import WORTH_SHARING, F, U, inline, kernel, share_rows
from dc_ros.limits import MAX_SIDE

UP_LEFT, UP_RIGHT, DOWN_LEFT, DOWN_RIGHT = range(4)

# A key is distance << INDEX_BITS | index, so that the least key is the nearest return.
INDEX_BITS = 19
INDEX = (1 << INDEX_BITS) - 1
ROW_STEP, COLUMN_STEP = 1 << INDEX_BITS, 2 << INDEX_BITS  # columns cost double: prefer the next ring
NONE = 4000 << INDEX_BITS
LAST_ROW = 0x7FFF
assert MAX_SIDE <= LAST_ROW


# A return. Depths are inverse, which is linear across a plane. A colour is three bytes, red the lowest.
RETURN = np.dtype(
    [
        ("x", F),  # its cell
        ("y", F),
        ("offset", F),  # how far below the cell's centre it lies, in rows
        ("inverse", F),
        ("colour", np.int32),
        ("slope_up", F),  # of inverse depth, per row, towards the ring above
        ("slope_down", F),
        ("spacing", F),  # rows to the next ring
        ("near", np.int64),  # the ranks of the nearest and the farthest among it and its neighbours
        ("far", np.int64),
        ("wide", F),  # the nearest of its neighbours' `near`
    ],
    align=True,
)
BRIGHTEN = np.round(255 * np.sqrt(np.arange(256) / 255)).astype(np.int32)  # detail in shadows counts too


def keys_hold(rows: int, columns: int) -> bool:
    """Whether a key has room for every index and every distance on such a grid, and NONE for one more step."""
    farthest = rows * ROW_STEP + columns * COLUMN_STEP
    return rows * columns <= INDEX + 1 and farthest < NONE and NONE + COLUMN_STEP < 2**31


@inline
def colour_at(image: np.ndarray, x: int, y: int) -> int:
    v, u = U(min(y, image.shape[0] - 1)), U(min(x, image.shape[1] - 1))
    return BRIGHTEN[image[v, u, 0]] | BRIGHTEN[image[v, u, 1]] << 8 | BRIGHTEN[image[v, u, 2]] << 16


@inline
def colour_gap(a: int, b: int) -> int:
    return abs((a & 255) - (b & 255)) + abs((a >> 8 & 255) - (b >> 8 & 255)) + abs((a >> 16) - (b >> 16))


@inline
def source(key: int) -> int:
    return U(key & INDEX)


@inline
def _rank(inverse: float, colour: int | np.int64) -> np.int64:
    """Depth in the high half and colour in the low three bytes: one min or max finds both, with no branch."""
    return np.int64(F(inverse).view(np.int32)) << 32 | colour


@inline
def inverse_of(rank: int) -> float:
    return np.int32(rank >> 32).view(F)


@inline
def minmod(a: float, b: float) -> float:
    """The gentler of two slopes, or none if they disagree: exact on a plane, flat beside a step."""
    return min(max(a, min(b, F(0))), max(b, F(0)))


@inline
def _rounded(value: float) -> float:
    """To 12 bits, so that a scaled scene gives the very same numbers and no choice tips the other way."""
    return np.int32((F(value).view(np.int32) + 0x800) & -0x1000).view(F)


def survey(
    sparse: np.ndarray,
    where: np.ndarray,
    unit: float,
    image: np.ndarray,
    cell: int,
    height: int,
    width: int,
    threads: int = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """The table of returns, one a cell at most, and the keys [quadrant, row, column] of every cell.

    Depths in the table are in units of `unit`.
    """
    own, chosen = _nearest_in_cells(sparse.take(where), where, sparse.shape[1], unit, cell, height, width)
    count, keys = len(chosen), _quadrant_keys(own)
    table, threads = np.empty(count, RETURN), threads if count > WORTH_SHARING else 1
    share_rows(_enter, threads, count, chosen, image, cell, table)
    share_rows(_slopes, threads, count, table, keys)
    ranks = _settle(table, height)
    around = np.empty((count, 8), U)  # for each quadrant, a neighbour on the next ring and one on its own
    nears = np.empty(count, F)
    share_rows(_envelopes, threads, count, table, keys, ranks, around, nears)
    _widen(table, around, nears)
    return table, keys


@kernel
def _nearest_in_cells(
    depths: np.ndarray, where: np.ndarray, stride: int, unit: float, cell: int, height: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's index, or NONE. And for each index, a rank with the pixel's row and cell's column for its colour."""
    own, chosen = np.full((height, width), NONE, np.int32), np.zeros(min(len(where), height * width), np.int64)
    count, v, y, columns = 0, 0, U(0), (np.arange(stride) // cell).astype(U)
    for i, pixel in enumerate(where):
        while pixel >= (v + 1) * stride:
            v, y = v + 1, U((v + 1) // cell)
        u = U(pixel - v * stride)
        index = own[y, columns[u]] = min(own[y, columns[u]], count)
        count += index == count
        # The row counts down, so that the upper of two equal returns wins.
        rank = _rank(_rounded(unit / depths[i]), LAST_ROW - v << 16 | np.int64(columns[u]))
        chosen[U(index)] = max(chosen[U(index)], rank)
    return own, chosen[:count]


@kernel
def _enter(first: int, last: int, chosen: np.ndarray, image: np.ndarray, cell: int, table: np.ndarray) -> None:
    per_pixel = 1 / cell
    for i in range(U(first), U(last)):
        entry, x, row = table[i], chosen[i] & 0xFFFF, (LAST_ROW - (chosen[i] >> 16 & 0xFFFF) + 0.5) * per_pixel
        entry.x, entry.y, entry.offset = x, int(row), row - 0.5 - int(row)
        entry.inverse, entry.colour = inverse_of(chosen[i]), colour_at(image, x, int(row))


@kernel
def _quadrant_keys(own: np.ndarray) -> np.ndarray:
    """A distance transform for each quadrant: along the rows, then down for the upper two and up for the lower."""
    height, width = own.shape
    keys = np.empty((4, height, width), np.int32)
    for y in range(height):
        cells, from_left, from_right = own[y], keys[DOWN_LEFT, y], keys[DOWN_RIGHT, y]
        left = right = least = NONE
        for x in range(width):
            from_left[x] = from_right[x] = NONE
            least = min(least, cells[x])
        for x in range(width if least < NONE else 0):
            back = U(width - 1 - x)
            from_left[x] = left = min(cells[x], left + COLUMN_STEP)
            from_right[back] = right = min(cells[back], right + COLUMN_STEP)
        for up, along in ((UP_LEFT, from_left), (UP_RIGHT, from_right)):
            _step(along, keys[up, y - 1] if y else along, keys[up, y])
    for y in range(height - 2, -1, -1):
        for down in (DOWN_LEFT, DOWN_RIGHT):
            row, previous = keys[down, y], keys[down, y + 1]
            for x in range(width):
                row[x] = min(row[x], np.int32(previous[x] + ROW_STEP))
    return keys


@inline
def _step(along: np.ndarray, previous: np.ndarray, row: np.ndarray) -> None:
    for x in range(len(row)):
        row[x] = min(along[x], np.int32(previous[x] + ROW_STEP))


@kernel
def _slopes(first: int, last: int, table: np.ndarray, keys: np.ndarray) -> None:
    """Each return's slopes and ring spacing, which is 0 for a lone one."""
    height = keys.shape[1]
    for i in range(first, last):
        own, gap = table[i], F(height)
        for step in (-1, 1):
            row, x = U(min(max(int(own.y) + step, 0), height - 1)), U(own.x)
            a, b = keys[U(step + 1), row, x], keys[U(step + 2), row, x]
            left, right = table[source(a if a < NONE else i)], table[source(b if b < NONE else i)]
            # The return most nearly straight above or below is on the next ring, not on this one.
            lean_left = (own.x - left.x + F(0.01)) / abs(left.y - own.y)
            lean_right = (right.x - own.x + F(0.01)) / abs(right.y - own.y)
            other, found = table[source(a if lean_left <= lean_right else b)], min(lean_left, lean_right) < F(2.5)
            rows = other.y - own.y
            slope = (other.inverse - own.inverse) / (rows + other.offset - own.offset) if found else F(0)
            own.slope_up, own.slope_down = (slope if step < 0 else own.slope_up), slope
            gap = min(gap, abs(rows)) if found else gap
        own.spacing = gap if gap < height else F(0)


@kernel
def _settle(table: np.ndarray, height: int) -> np.ndarray:
    """Bound the spacings, and move each depth to the centre of its cell. Gives the returns' ranks."""
    counts, ranks = np.zeros(height + 1, np.int32), np.empty(len(table), np.int64)
    for i in range(len(table)):
        counts[U(table[i].spacing)] += 1
    # A lone return must not claim the void around it, nor a crowded one deny the gap beside it.
    counts[0] = 0 if counts[0] < len(table) // 2 else counts[0]
    usual = F(max(np.searchsorted(np.cumsum(counts), counts.sum() / 2), 1))
    for i in range(len(table)):
        own = table[i]
        own.spacing = min(max(own.spacing, usual), F(4) * usual)
        own.inverse -= own.offset * minmod(own.slope_up, own.slope_down)
        ranks[i] = _rank(own.inverse, own.colour)
    return ranks


@kernel
def _envelopes(
    first: int, last: int, table: np.ndarray, keys: np.ndarray, ranks: np.ndarray, around: np.ndarray, nears: np.ndarray
) -> None:
    """The nearest and farthest of each return's neighbours."""
    height, width = keys.shape[1:]
    for i in range(first, last):
        own = table[i]
        x, y, aside = int(own.x), int(own.y), int(own.spacing * F(0.5)) + 1
        near = far = ranks[i]
        for quadrant in range(4):
            row = min(max(y + (-1 if quadrant < DOWN_LEFT else 1), 0), height - 1)
            column = min(max(x + (aside if quadrant % 2 else -aside), 0), width - 1)
            a, b = keys[quadrant, U(row), U(x)], keys[quadrant, U(y), U(column)]
            j, k = source(a if a < NONE else i), source(b if b < NONE else i)
            around[i, quadrant], around[i, 4 + quadrant] = j, k
            near, far = max(near, ranks[j], ranks[k]), min(far, ranks[j], ranks[k])
        own.near, own.far, nears[i] = near, far, inverse_of(near)


@kernel
def _widen(table: np.ndarray, around: np.ndarray, nears: np.ndarray) -> None:
    for i in range(len(table)):
        wide = nears[i]
        for k in range(8):
            wide = max(wide, nears[around[i, k]])
        table[i].wide = wide
