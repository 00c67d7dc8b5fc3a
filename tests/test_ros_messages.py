import array
import struct
from types import SimpleNamespace as Fields

import cv2
import numpy as np
import pytest

from fieldsense import InputError
from fieldsense.formats.ros_messages import camera_of, depth_scale_of, image_of, pose_of, sound_of, stamp_ns

RGB = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
DEEP = np.random.default_rng(1).integers(1, 60000, (4, 6, 1), np.uint16)
ALPHA = np.full((4, 6, 1), 9, np.uint8)


def image(pixels, encoding, big=False, padding=3, holder=bytes):
    rows = [row.astype(row.dtype.newbyteorder("<>"[big])).tobytes() + b"\xff" * padding for row in pixels]
    height, width = pixels.shape[:2]
    data = holder(b"".join(rows))
    return Fields(
        height=height, width=width, encoding=encoding, is_bigendian=big, step=len(rows[0]), data=data
    )


@pytest.mark.parametrize("big", [False, True])
@pytest.mark.parametrize(
    ("encoding", "sent", "seen"),
    [
        ("rgb8", RGB, RGB),
        ("bgr8", RGB[..., ::-1], RGB),
        ("8UC3", RGB[..., ::-1], RGB),
        ("rgba8", np.dstack([RGB, ALPHA]), RGB),
        ("bgra8", np.dstack([RGB[..., ::-1], ALPHA]), RGB),
        ("bgr16", RGB[..., ::-1] * np.uint16(250), RGB * np.uint16(250)),
        ("mono8", RGB[..., :1], RGB[..., :1]),
        ("mono16", DEEP, DEEP),
        ("16UC1", DEEP, DEEP),
        ("32FC1", DEEP / np.float32(7), DEEP / np.float32(7)),
    ],
)
def test_padded_rows_of_either_byte_order(encoding, sent, seen, big):
    for holder in bytes, list, lambda data: array.array("B", data):
        pixels = image_of(image(sent, encoding, big, holder=holder))
        assert pixels.dtype == seen.dtype
        np.testing.assert_array_equal(pixels, seen)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_patterns(pattern):
    mosaic = np.tile(np.uint8([{"r": 200, "g": 100, "b": 30}[c] for c in pattern]).reshape(2, 2), (3, 4))
    png = Fields(format=f"bayer_{pattern}8; png compressed ", data=cv2.imencode(".png", mosaic)[1])
    for message in image(mosaic, f"bayer_{pattern}8"), png:
        assert (image_of(message) == (200, 100, 30)).all()


@pytest.mark.parametrize(
    ("encoding", "red"), [("yuv422", [90, 81, 240, 81]), ("yuv422_yuy2", [81, 90, 81, 240])]
)
def test_yuv(encoding, red):
    pixels = image_of(image(np.tile(np.uint8(red), (2, 2)).reshape(2, 4, 2), encoding))
    np.testing.assert_allclose(pixels, np.broadcast_to([255, 0, 0], (2, 4, 3)), atol=2)


def test_compressed_colour_and_depth():
    def png(pixels):
        return cv2.imencode(".png", pixels)[1].tobytes()

    colour = Fields(format="rgb8; png compressed bgr8", data=png(RGB[..., ::-1]))
    np.testing.assert_array_equal(image_of(colour), RGB)
    whole = Fields(format="16UC1; compressedDepth png", data=bytes(12) + png(DEEP))
    np.testing.assert_array_equal(image_of(whole), DEEP)
    # The transport stores a / depth + b.
    data = struct.pack("<iff", 0, 10100, -1009) + png(np.uint16([[9091, 4041, 0]]))
    metres = image_of(Fields(format="32FC1; compressedDepth", data=data))
    np.testing.assert_allclose(metres.ravel(), [1, 2, np.nan])
    assert (depth_scale_of(metres), depth_scale_of(DEEP)) == (1, 0.001)


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (image(RGB, "nv99"), "encoding 'nv99'"),
        (image(RGB, "rgb8", holder=lambda data: data[:-20]), "cut short"),
        (Fields(format="jpeg", data=b"\xff\xd8nothing"), "damaged"),
        (Fields(format="jpeg", data=b""), "damaged"),
        (Fields(format="16UC1; compressedDepth rvl", data=bytes(40)), "RVL"),
    ],
)
def test_images_that_cannot_be_read(message, words):
    with pytest.raises(InputError, match=words):
        image_of(message)


def test_stamps_of_rospy_and_rclpy():
    stamps = Fields(secs=2, nsecs=5), Fields(sec=2, nanosec=5), Fields(sec=0, nanosec=0)
    assert [stamp_ns(Fields(header=Fields(stamp=one))) for one in stamps] == [2_000_000_005] * 2 + [None]
    assert stamp_ns(Fields(data=b"")) is None


def test_cameras_raw_rectified_and_binned():
    def info(**changes):
        usual = {"width": 640, "height": 480, "binning_x": 0, "binning_y": 0, "distortion_model": "plumb_bob"}
        usual |= {"K": [500, 0, 320, 0, 510, 240, 0, 0, 1], "D": [0.1, 0, 0, 0, 0]}
        usual |= {"P": [400, 0, 300, 0, 0, 410, 230, 0, 0, 0, 1, 0]}
        return Fields(**{**usual, "roi": Fields(x_offset=0, y_offset=0, width=0, height=0), **changes})

    raw, rectified = camera_of(info()), camera_of(info(distortion_model="equidistant"), rectified=True)
    assert (raw.fx, raw.fy, raw.cx, raw.size, raw.distortion[0]) == (500, 510, 320, (640, 480), 0.1)
    assert (rectified.fx, rectified.cy, rectified.distortion) == (400, 230, ())
    part = camera_of(
        info(binning_x=2, binning_y=2, roi=Fields(x_offset=100, y_offset=0, width=400, height=200))
    )
    assert (part.fx, part.cx, part.size) == (250, 109.75, (200, 100))
    for changes, words in ({"distortion_model": "equidistant"}, "rectified"), ({"K": [0] * 9}, "Calibrate"):
        with pytest.raises(InputError, match=words):
            camera_of(info(**changes))


def test_poses_however_wrapped():
    place, turn = Fields(x=1, y=2, z=3), Fields(x=0, y=0, z=0.5**0.5, w=0.5**0.5)
    pose = Fields(position=place, orientation=turn)
    moved = Fields(transform=Fields(translation=place, rotation=turn))
    for message in Fields(pose=pose), Fields(pose=Fields(pose=pose)), moved:
        np.testing.assert_allclose(pose_of(message) @ [1, 0, 0, 1], [1, 3, 3, 1], atol=1e-12)


@pytest.mark.parametrize(
    ("form", "data"),
    [
        ("S16LE", struct.pack("<2h", 2**14, -(2**15))),
        ("S16BE", struct.pack(">2h", 2**14, -(2**15))),
        ("S24LE", bytes([0, 0, 0x40, 0, 0, 0x80])),
        ("U8", bytes([192, 0])),
        ("F32LE", struct.pack("<2f", 0.5, -1)),
    ],
)
def test_sample_formats(form, data):
    info = Fields(channels=2, sample_rate=16000, sample_format=form, coding_format="wave")
    for message in Fields(data=data), Fields(audio=Fields(data=data)):
        sound, rate = sound_of(message, info)
        assert (sound.tolist(), sound.dtype, rate) == ([[0.5, -1]], np.float32, 16000)
