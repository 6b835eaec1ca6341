"""Image and CompressedImage messages as 8-bit RGB."""

import io
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np
import PIL.Image

from dc_ros.limits import check_image_size
from dc_ros.msgs.messages import frame_name, stamp_ns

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
    "nv24": (1, 1, None),
}
# BT.601 in video range, as OpenCV converts the other YUV encodings. The last column holds the offsets.
_RGB_FROM_YUV = np.array([[1.164, 0, 1.596], [1.164, -0.391, -0.813], [1.164, 2.018, 0]])
_RGB_FROM_YUV = np.c_[_RGB_FROM_YUV, _RGB_FROM_YUV @ (-16, -128, -128)]


class Gain:
    """Brings one camera's 16-bit images to 8 bits. 10- and 12-bit cameras fill only the low bits.

    Hot pixels and lamps are clipped, and a dark spell keeps the gain of the frames before it, so it cannot flicker.
    """

    CLIPPED, FRAMES = 0.01, 300

    def __init__(self) -> None:
        self._bits: deque[int] = deque(maxlen=self.FRAMES)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        pixels = pixels.astype(np.uint16, copy=False)
        sample = np.atleast_3d(pixels)[::3, :, :3]  # alpha is full whatever the sensor
        allowed = max(self.CLIPPED * sample.size, sample.shape[2])
        self._bits.append(next((bits for bits in (10, 12, 14) if np.count_nonzero(sample >= 1 << bits) <= allowed), 16))
        return cv2.convertScaleAbs(np.ascontiguousarray(pixels), alpha=255 / ((1 << max(self._bits)) - 1))


class Image(NamedTuple):
    """Its pixels are decoded only if it is served: a camera may well be three times as fast as the LiDAR."""

    stamp_ns: int
    frame: str
    data: np.ndarray  # the bytes as they came
    decode: Callable[[], np.ndarray]  # to 8-bit RGB

    @staticmethod
    def of(message: Any, gain: Gain | None = None, offset_ns: int = 0) -> "Image":
        frame, decode = frame_name(message.header.frame_id), partial(decode_image, message, gain)
        return Image(stamp_ns(message) + offset_ns, frame, np.frombuffer(message.data, np.uint8), decode)


def decode_image(message: Any, gain: Gain | None = None) -> np.ndarray:
    """Give the same `gain` with each image of a camera."""
    try:
        pixels, conversion = _decompress(message) if hasattr(message, "format") else _unpack(message)
        if pixels.itemsize == 2:
            pixels = (gain or Gain())(pixels)
        return np.require(pixels if conversion is None else cv2.cvtColor(pixels, conversion), requirements=("C", "W"))
    except cv2.error as error:
        raise ValueError(f"the image's size does not suit its encoding ({error.err})") from error


def _unpack(message: Any) -> tuple[np.ndarray, int | None]:
    width, height, step, encoding = message.width, message.height, message.step, message.encoding
    check_image_size(width, height)
    if encoding not in ENCODINGS:
        raise ValueError(f"image encoding '{encoding}' is not one of {', '.join(ENCODINGS)}")
    size, channels, conversion = ENCODINGS[encoding]
    rows = {"nv12": height * 3 // 2, "nv21": height * 3 // 2, "nv24": height * 3}.get(encoding, height)
    row_bytes = width * channels * size
    # Padding rounds a row up to an alignment. Room for a whole further channel is a wrong label.
    mislabelled = step - row_bytes >= max(width * size, 256) and step % width == 0
    if step < row_bytes or mislabelled or len(message.data) != rows * step:
        raise ValueError(
            f"a {width}x{height} {encoding} image cannot have step {step} and {len(message.data)} bytes: "
            "it is truncated or mislabelled"
        )
    if encoding == "nv24":  # a plane of Y, then one of U and V in turn, whose rows are twice as long
        luma, chroma = np.split(np.frombuffer(message.data, np.uint8), [height * step])
        yuv = cv2.merge([luma.reshape(height, step), chroma.reshape(height, step, 2)])
        return cv2.transform(yuv[:, :width], _RGB_FROM_YUV), None
    dtype = f"{'>' if message.is_bigendian else '<'}u{size}"
    strides = (step, channels * size, size)
    return np.ndarray((rows, width, channels), dtype, memoryview(message.data), strides=strides), conversion


def _decompress(message: Any) -> tuple[np.ndarray, int | None]:
    if "compressedDepth" in message.format:
        raise ValueError("the compressed image is a depth image, not a camera's")
    data = bytes(message.data)
    stream = io.BytesIO(data)
    try:
        # Pillow reads the size from the header alone, before any memory is spent.
        check_image_size(*PIL.Image.open(stream, formats=("JPEG", "PNG", "TIFF")).size)
    except PIL.Image.DecompressionBombError as error:
        raise ValueError("the compressed image is past the limit of 8K (8192x4320)") from error
    except OSError as error:
        raise ValueError(f"the compressed image ('{message.format}') is not JPEG, PNG or TIFF") from error
    # OpenCV up to 4.6 decodes half a JPEG without a word. Pillow stopped at the scan, past any thumbnail's end marker.
    cut_short = data.startswith(b"\xff\xd8") and data.rfind(b"\xff\xd9", stream.tell()) < 0
    pixels = None if cut_short else cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16):
        raise ValueError(f"the compressed image ('{message.format}') is truncated or damaged")
    original, _, stored = message.format.partition(";")
    if pixels.ndim == 2:
        mosaic = "" if "mono" in stored else original.removeprefix("bayer_")[:4]  # the transport may have made it grey
        return pixels, _BAYER.get(mosaic, cv2.COLOR_GRAY2RGB)
    # The last word, not the first, gives the order in which channels went to the encoder.
    order = "rgb" if " rgb" in stored else "bgr"
    return pixels, _COLOUR[order + "a" * (pixels.shape[2] == 4)][1]
