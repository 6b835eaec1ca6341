"""Bilinear remapping of an RGB image. On three channels it takes a third of cv2.remap's time, and it masks too."""

import numpy as np

from dc_ros.kernels import F, U, inline, kernel, share_rows


def remap(rgb: np.ndarray, u: np.ndarray, v: np.ndarray, threads: int = 1) -> np.ndarray:
    """The colours at float32 columns `u` and rows `v`, held at the border, and black where `u` is -1 or less."""
    if min(rgb.shape[:2]) < 2:
        rgb = np.pad(rgb, ((0, 1), (0, 1), (0, 0)), "edge")
    height, width, channels = rgb.shape
    assert channels == 3 and rgb.dtype == np.uint8
    # The eight bytes that start at each byte, so that one load fetches two pixels.
    words = np.ndarray(rgb.size - 7, np.int64, np.ascontiguousarray(rgb), strides=(1,))
    words.flags.writeable = False  # as a message's bytes are, so that one compiled kernel serves both
    result = np.empty((*u.shape, 3), np.uint8)
    share_rows(_remap, threads, len(u), words, height, width, u, v, result)
    return result


@kernel
def _remap(
    first: int, last: int, words: np.ndarray, height: int, width: int, u: np.ndarray, v: np.ndarray, result: np.ndarray
) -> None:
    """Only the loads are scalar."""
    count = u.shape[1]
    starts, across, down = np.empty(count, U), np.empty(count, F), np.empty(count, F)
    upper, lower = np.empty(count, np.int64), np.empty(count, np.int64)
    colours = np.empty(count, U)
    channels = colours.view(np.uint8)
    for row in range(first, last):
        us, vs, out = u[row], v[row], result[row].reshape(-1)
        for i in range(count):
            x, y = min(max(us[i], F(0)), F(width - 1)), min(max(vs[i], F(0)), F(height - 1))
            left, top = min(np.floor(x), F(width - 2)), min(np.floor(y), F(height - 2))
            starts[i], across[i], down[i] = 3 * (np.int32(top) * width + np.int32(left)), x - left, y - top
        for i in range(count):
            # The lower pair is loaded from two bytes before it: those after it may lie past the image's end.
            upper[i], lower[i] = words[starts[i]], words[U(starts[i] + 3 * width - 2)]
        for i in range(count):
            corners = np.int32(upper[i]), np.int32(upper[i] >> 24), np.int32(lower[i] >> 16), np.int32(lower[i] >> 40)
            red, green, blue = (
                _mixed(corners, 0, across[i], down[i]),
                _mixed(corners, 8, across[i], down[i]),
                _mixed(corners, 16, across[i], down[i]),
            )
            colours[i] = red | green << 8 | blue << 16 if us[i] > F(-1) else 0
        for i in range(count):
            to, at = np.uint64(3 * i), np.uint64(4 * i)
            out[to], out[to + U(1)], out[to + U(2)] = channels[at], channels[at + U(1)], channels[at + U(2)]


@inline
def _mixed(corners: tuple, shift: int, across: float, down: float) -> np.int32:
    """The channel that lies `shift` bits up."""
    a, b, c, d = (
        _byte(corners[0], shift),
        _byte(corners[1], shift),
        _byte(corners[2], shift),
        _byte(corners[3], shift),
    )
    above, below = a + across * (b - a), c + across * (d - c)
    return np.int32(above + down * (below - above) + F(0.5))


@inline
def _byte(word: int, shift: int) -> float:
    return F(np.int32(np.int32(word) >> shift & 255))
