"""Pictures for people. Near is red and far is blue."""

import cv2
import numpy as np

MARK = (0, 255, 255)
GAP = 16  # pixels between pictures


def depth_span(depth: np.ndarray) -> tuple[float, float]:
    known = depth[(depth > 0) & (depth < np.inf)]
    near, far = np.percentile(known[:: len(known) // 2000 + 1], (1, 99)) if len(known) else (1, 100)
    return float(near), float(max(far, 1.5 * near))


def heat(values: np.ndarray, known: np.ndarray, background: np.ndarray | None = None) -> np.ndarray:
    """RGB for values from 0 to 1."""
    levels = cv2.convertScaleAbs(np.where(known, values, 0).clip(0, 1), alpha=225, beta=15)
    colours = cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_TURBO), cv2.COLOR_BGR2RGB)
    return cv2.copyTo(
        colours, known.view(np.uint8), np.zeros_like(colours) if background is None else background.copy()
    )


def colourise(depth: np.ndarray, span: tuple[float, float], background: np.ndarray | None = None) -> np.ndarray:
    known = (depth > 0) & (depth < np.inf)
    nearness = np.log(np.float32(span[1]) / np.where(known, depth, np.float32(1))) / np.float32(
        np.log(span[1] / span[0])
    )
    return heat(nearness, known, background)


def dots(sparse: np.ndarray, span: tuple[float, float], background: np.ndarray) -> np.ndarray:
    size = sparse.shape[1] // 1400 + 2
    grown = cv2.erode(np.where(sparse > 0, sparse, np.float32(1e9)), np.ones((size, size), np.uint8))
    return colourise(np.where(grown < 1e9, grown, 0), span, background)


def overlay(rgb: np.ndarray, sparse: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """The image tinted by depth, with the returns on top. A bad calibration shows as colour that slips off edges."""
    span = depth_span(sparse)
    return dots(sparse, span, cv2.addWeighted(rgb, 0.6, colourise(depth, span, rgb), 0.4, 0))


def marked(rgb: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """`marks` is a sparse depth image, whose points are drawn in one colour."""
    grown = cv2.dilate((marks > 0).view(np.uint8), np.ones((3, 3), np.uint8))
    return np.where(grown[..., None], np.array(MARK, np.uint8), rgb)


def beside(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """At the height of the left one."""
    size = round(right.shape[1] * len(left) / len(right)), len(left)
    gap = np.full((len(left), GAP, 3), 255, np.uint8)
    return np.hstack([left, gap, cv2.resize(right, size, interpolation=cv2.INTER_AREA)])


def stack(
    rgb: np.ndarray, sparse: np.ndarray, depth: np.ndarray, dense: np.ndarray, span: tuple[float, float] | None = None
) -> np.ndarray:
    """The image beside its returns, over the trusted depth beside the dense picture, whose sky is white."""
    span = span or depth_span(sparse)
    whole = colourise(dense, span, np.full_like(rgb, 255))
    return np.vstack([np.hstack([rgb, dots(sparse, span, rgb // 4)]), np.hstack([colourise(depth, span), whole])])
