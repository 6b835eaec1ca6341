"""The largest input that is served, and the default bound on what is trusted."""

MAX_PIXELS = 8192 * 4320
MAX_SIDE = 8192
MAX_POINTS = 5_000_000
MAX_RELATIVE_SIGMA = 0.035


def check_image_size(width: int, height: int) -> None:
    if width < 1 or height < 1:
        raise ValueError(f"the image is empty: {width}x{height}")
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise ValueError(f"the image is {width}x{height}, past the limit of 8K (8192x4320)")
