"""Image and CompressedImage messages as 8-bit RGB."""

import io
from typing import Any

import cv2
import numpy as np
import PIL.Image

from dc_ros.limits import check_image_size

# OpenCV names a Bayer pattern by its second row, so the letters differ from ROS's.
_BAYER = {
    "rggb": cv2.COLOR_BayerBG2RGB,
    "bggr": cv2.COLOR_BayerRG2RGB,
    "gbrg": cv2.COLOR_BayerGR2RGB,
    "grbg": cv2.COLOR_BayerGB2RGB,
}
_COLOUR = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    **{f"bayer_{order}": (1, code) for order, code in _BAYER.items()},
}
# Encoding: bytes a sample, samples a pixel, conversion.
ENCODINGS: dict[str, tuple[int, int, int | None]] = {
    **{f"{name}{8 * size}": (size, *layout) for name, layout in _COLOUR.items() for size in (1, 2)},
    "8UC1": (1, *_COLOUR["mono"]),
    "8UC3": (1, *_COLOUR["bgr"]),
    "8UC4": (1, *_COLOUR["bgra"]),
    **dict.fromkeys(("yuv422", "uyvy"), (1, 2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (1, 2, cv2.COLOR_YUV2RGB_YUY2)),
    "nv21": (1, 1, cv2.COLOR_YUV2RGB_NV21),
    "nv12": (1, 1, cv2.COLOR_YUV2RGB_NV12),
}


def decode_image(message: Any) -> np.ndarray:
    try:
        pixels, conversion = _decompress(message) if hasattr(message, "format") else _unpack(message)
        if pixels.itemsize == 2:
            # 10- and 12-bit cameras fill only the low bits.
            brightest = int(pixels.max())
            bits = next(bits for bits in (10, 12, 14, 16) if brightest < 1 << bits)
            pixels = cv2.convertScaleAbs(pixels.astype(np.uint16), alpha=255 / ((1 << bits) - 1))
        return np.require(pixels if conversion is None else cv2.cvtColor(pixels, conversion), requirements=("C", "W"))
    except cv2.error as error:
        raise ValueError(f"the image's size does not suit its encoding ({error.err})") from error


def _unpack(message: Any) -> tuple[np.ndarray, int | None]:
    width, height, step, encoding = message.width, message.height, message.step, message.encoding
    check_image_size(width, height)
    if encoding not in ENCODINGS:
        raise ValueError(f"image encoding '{encoding}' is not one of {', '.join(ENCODINGS)}")
    size, channels, conversion = ENCODINGS[encoding]
    rows, row_bytes = height * 3 // 2 if encoding.startswith("nv") else height, width * channels * size
    # Padding rounds a row up to an alignment. Room for a whole further channel is a wrong label.
    mislabelled = step - row_bytes >= max(width * size, 256) and step % width == 0
    if step < row_bytes or mislabelled or len(message.data) != rows * step:
        raise ValueError(
            f"a {width}x{height} {encoding} image cannot have step {step} and {len(message.data)} bytes: "
            "it is truncated or mislabelled"
        )
    dtype = f"{'>' if message.is_bigendian else '<'}u{size}"
    strides = (step, channels * size, size)
    return np.ndarray((rows, width, channels), dtype, memoryview(message.data), strides=strides), conversion


def _decompress(message: Any) -> tuple[np.ndarray, int | None]:
    if "compressedDepth" in message.format:
        raise ValueError("the compressed image is a depth image, not a camera's")
    try:
        # Pillow reads the size from the header alone, before any memory is spent.
        check_image_size(*PIL.Image.open(io.BytesIO(message.data), formats=("JPEG", "PNG", "TIFF")).size)
    except PIL.Image.DecompressionBombError as error:
        raise ValueError("the compressed image is past the limit of 8K (8192x4320)") from error
    except OSError as error:
        raise ValueError(f"the compressed image ('{message.format}') is not JPEG, PNG or TIFF") from error
    pixels = cv2.imdecode(np.frombuffer(message.data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16):
        raise ValueError(f"the compressed image ('{message.format}') is truncated or damaged")
    original, _, stored = message.format.partition(";")
    if pixels.ndim == 2:
        return pixels, _BAYER.get(original.removeprefix("bayer_")[:4], cv2.COLOR_GRAY2RGB)
    # The last word, not the first, gives the order in which channels went to the encoder.
    order = "rgb" if " rgb" in stored else "bgr"
    return pixels, _COLOUR[order + "a" * (pixels.shape[2] == 4)][1]
