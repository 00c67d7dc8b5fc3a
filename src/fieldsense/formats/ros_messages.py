"""What ROS messages hold. Only their fields are read, so rosbags', rospy's and rclpy's objects all serve."""

import re
import struct
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.formats.audio import Sound
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import Pose, pose_from_wxyz

_NAMED = re.compile(r"(mono|rgba?|bgra?|bayer_[rgb]{4})(8|16)")
_NUMBERED = re.compile(r"(8|16|32|64)([usf])(?:c([134]))?")
_YUV = {
    **dict.fromkeys(["yuv422", "uyvy"], cv2.COLOR_YUV2RGB_UYVY),
    **dict.fromkeys(["yuv422_yuy2", "yuyv"], cv2.COLOR_YUV2RGB_YUY2),
}
_DEPTH_HEADER = struct.Struct("<iff")
_SAMPLES = re.compile(r"([SUF])(8|16|24|32|64)(LE|BE)?")
_OPENCV_LENSES = "", "plumb_bob", "rational_polynomial", "brown conrady", "modified brown conrady"


def stamp_ns(msg: Any) -> int | None:
    """The header's, if there is one and it is not zero."""
    stamp = getattr(getattr(msg, "header", None), "stamp", None)
    if stamp is None:
        return None
    seconds, rest = (stamp.secs, stamp.nsecs) if hasattr(stamp, "secs") else (stamp.sec, stamp.nanosec)
    return int(seconds) * 10**9 + int(rest) or None


def image_of(msg: Any) -> NDArray[Any]:
    """(H, W, 1 or 3) pixels in RGB order, of an Image or a CompressedImage. They may be read-only."""
    try:
        pixels = _raw(msg) if hasattr(msg, "encoding") else _compressed(msg)
    except InputError:
        raise
    except (ValueError, TypeError, struct.error, cv2.error) as error:
        raise InputError("An image is damaged or cut short. Check the camera's driver.") from error
    wider = {"f": "float32", "i": "int32"}.get(pixels.dtype.kind, pixels.dtype.name)
    return np.ascontiguousarray(pixels.reshape(*pixels.shape[:2], -1), wider)


def jpeg_of(msg: Any) -> bytes | None:
    """The JPEG file in a CompressedImage, if any viewer would show it as `image_of` does."""
    if hasattr(msg, "encoding") or re.search("bayer|compressed rgb", msg.format.lower()):
        return None
    data = _bytes(msg.data).tobytes()
    return data if data.startswith(b"\xff\xd8") and b"Exif" not in data[:64] else None


def depth_scale_of(pixels: NDArray[Any]) -> float:
    """Metres per unit, by REP 118."""
    if pixels.shape[2:] > (1,) or not (pixels.dtype.kind == "f" or pixels.dtype == np.uint16):
        raise InputError("A depth image is neither 16UC1 nor 32FC1. Choose the topic that holds distances.")
    return 1.0 if pixels.dtype.kind == "f" else 0.001


def camera_of(camera_info: Any, rectified: bool = False) -> Camera:
    """For the images as they are sent: binned, cut to the region of interest, and perhaps `rectified`."""
    info = camera_info
    k, d, p = (
        np.array(getattr(info, name if hasattr(info, name) else name.upper()), float) for name in "kdp"
    )
    rectified = rectified and p[0] > 0
    (fx, _, cx), (_, fy, cy) = (p.reshape(3, 4) if rectified else k.reshape(3, 3))[:2, :3].tolist()
    lens = info.distortion_model.lower()
    if not rectified and lens not in _OPENCV_LENSES and (d.any() or lens in ("equidistant", "fisheye")):
        raise InputError(f"The lens model {info.distortion_model} is not supported. Use rectified images.")
    roi = info.roi
    width, height = roi.width or info.width, roi.height or info.height
    try:
        camera = Camera(
            fx=fx,
            fy=fy,
            cx=cx - roi.x_offset,
            cy=cy - roi.y_offset,
            size=(width, height) if width else None,
            distortion=() if rectified or not d.any() else tuple(d.tolist()),
        )
    except ValueError as error:
        raise InputError("The camera_info holds no calibration. Calibrate the camera.") from error
    binned = width // (info.binning_x or 1), height // (info.binning_y or 1)
    return camera if binned == (width, height) else camera.resized(binned)


def pose_of(msg: Any) -> Pose:
    """Of the child frame in the header's frame, from any message that wraps a Pose or a Transform."""
    while hasattr(msg, "pose") or hasattr(msg, "transform"):
        msg = msg.pose if hasattr(msg, "pose") else msg.transform
    p, q = (msg.position, msg.orientation) if hasattr(msg, "position") else (msg.translation, msg.rotation)
    try:
        return pose_from_wxyz([p.x, p.y, p.z], [q.w, q.x, q.y, q.z])
    except ValueError as error:
        raise InputError("A pose is not finite, or its quaternion is not of length 1.") from error


def sound_of(msg: Any, info: Any = None) -> tuple[Sound, int | None]:
    """(samples, channels) and their rate, of audio_common_msgs. With no AudioInfo they are mono S16LE."""
    audio = getattr(msg, "audio", msg)
    if hasattr(audio, "audio_data"):
        return _typed_sound(audio)
    if (coding := getattr(info, "coding_format", "").lower()) not in ("", "wave", "wav", "raw", "pcm"):
        raise InputError(f"The sound is coded as {coding}. Start audio_capture with format:=wave.")
    data, name = _bytes(audio.data), getattr(info, "sample_format", "") or "S16LE"
    if not (form := _SAMPLES.fullmatch(name.upper())):
        raise InputError(f"The sample format {name} is not supported. Record S16LE.")
    if (head := data[:128].tobytes()).startswith(b"RIFF"):
        data = data[head.find(b"data") + 8 :]
    size, channels = int(form[2]) // 8, getattr(info, "channels", 1) or 1
    if len(data) % (size * channels):
        raise InputError(f"The sound is not whole samples of {name}. Record it raw, with its audio_info.")
    cells = data.reshape(-1, size)[:, :: -1 if form[3] == "BE" else 1]
    cells = np.pad(cells, [(0, 0), (size == 3, 0)]) if size == 3 else np.ascontiguousarray(cells)
    values = cells.view(f"<{form[1].replace('S', 'i').lower()}{cells.shape[1]}")
    return _full_scale(values).reshape(-1, channels), getattr(info, "sample_rate", None) or None


def _typed_sound(audio: Any) -> tuple[Sound, int | None]:
    """The ROS 2 port's Audio, which has a field for each type of sample."""
    kinds = "float32", "int32", "int16", "int8", "uint8"
    values = max((np.asarray(getattr(audio.audio_data, f"{kind}_data"), kind) for kind in kinds), key=len)
    return _full_scale(values).reshape(-1, audio.info.channels or 1), audio.info.rate or None


def _full_scale(values: NDArray[Any]) -> Sound:
    half = 1.0 if values.dtype.kind == "f" else 2.0 ** (8 * values.itemsize - 1)
    return (values / half - (values.dtype.kind == "u")).astype(np.float32)


def _bytes(data: Any) -> NDArray[np.uint8]:
    return np.array(data, np.uint8) if isinstance(data, list | tuple) else np.frombuffer(data, np.uint8)


def _raw(msg: Any) -> NDArray[Any]:
    encoding = msg.encoding.lower()
    if named := _NAMED.fullmatch(encoding):
        layout, kind, bits = named[1], "u", int(named[2])
        channels = len(layout) if layout[:3] in ("rgb", "bgr") else 1
    elif numbered := _NUMBERED.fullmatch(encoding):
        # These come from OpenCV's arrays, so their colours are in its order.
        layout, kind, bits = "bgr", numbered[2].replace("s", "i"), int(numbered[1])
        channels = int(numbered[3] or 1)
    elif encoding in _YUV:
        layout, kind, bits, channels = encoding, "u", 8, 2
    else:
        raise InputError(f"The image encoding '{msg.encoding}' is not supported. Convert it with image_proc.")
    if not (msg.height and msg.width):
        raise ValueError("no pixels")
    dtype = np.dtype(f"{'>' if msg.is_bigendian else '<'}{kind}{bits // 8}")
    data, row = _bytes(msg.data), msg.width * channels * dtype.itemsize
    # Some drivers leave the step at zero, or count it in pixels.
    step = max(msg.step, row)
    rows = data[: msg.height * step].reshape(msg.height, step)[:, :row]
    pixels = rows.view(dtype).reshape(msg.height, msg.width, channels)
    return _rgb(pixels.astype(dtype.newbyteorder("="), copy=False), layout)


def _compressed(msg: Any) -> NDArray[Any]:
    source, _, coding = (part.strip() for part in msg.format.lower().partition(";"))
    data = _bytes(msg.data)
    if "compresseddepth" in coding:
        if "rvl" in coding:
            raise InputError("Depth compressed as RVL is not supported. Set the transport's format to png.")
        pixels = _decoded(data[0 if data[1:4].tobytes() == b"PNG" else _DEPTH_HEADER.size :])
        if source != "32fc1":
            return pixels
        _, a, b = _DEPTH_HEADER.unpack(data[: _DEPTH_HEADER.size].tobytes())
        return np.divide(a, pixels - b, out=np.full(pixels.shape, np.nan), where=pixels > 0)
    if re.search("h26[45]|hevc", source):
        raise InputError(f"Video coded as {source} is not supported. Send raw, JPEG or PNG images.")
    pixels = _decoded(data)
    if pixels.ndim == 2:
        return _rgb(pixels[..., None], source.rstrip("168"))
    return _rgb(pixels, "rgb" if re.search(r"compressed rgb", coding) else "bgr")


def _decoded(data: NDArray[np.uint8]) -> NDArray[Any]:
    pixels = cv2.imdecode(data, cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("OpenCV could not decode it")
    return pixels


def _rgb(pixels: NDArray[Any], layout: str) -> NDArray[Any]:
    if layout.startswith("bayer_"):
        if (code := getattr(cv2, f"COLOR_Bayer{layout[6:].upper()}2RGB", None)) is None:
            raise ValueError("no such pattern")
        return cv2.cvtColor(pixels, code)
    if pixels.shape[2] == 1:
        return pixels
    if layout in _YUV:
        return cv2.cvtColor(pixels, _YUV[layout])
    if not layout.startswith("bgr"):
        return pixels[..., :3]
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if pixels.dtype == np.uint8 else pixels[..., 2::-1]
