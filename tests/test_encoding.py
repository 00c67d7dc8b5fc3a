import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldsense.errors import InputError
from fieldsense.geometry.camera import Camera
from fieldsense.sensors.encoding import encode, mirror
from fieldsense.sensors.scale import parse_size, working_size
from fieldsense.sensors.spec import Sensor

DEPTH = Sensor(name="depth", kind="depth", channels=1, dtype="uint16", scale=0.001, span=(0.5, 10))
CAMERA = Camera(fx=200, fy=180, cx=79.5, cy=59.5, size=(160, 120))


def plane(x, y, distance):
    """The unit normal (x, y, 1), and the depth image of the plane that has it."""
    normal = np.array([x, y, 1]) / np.linalg.norm([x, y, 1])
    rows, columns = np.indices((120, 160))
    rays = np.dstack([columns, rows, np.ones_like(rows)]) @ np.linalg.inv(CAMERA.matrix).T
    return normal, (distance / (rays @ normal)).astype(np.float32)[..., None]


@given(st.floats(-1, 1), st.floats(-1, 1), st.floats(0.5, 4))
def test_a_plane_has_its_own_normal_at_every_pixel(x, y, distance):
    normal, depth = plane(x, y, distance)
    encoded = encode(depth, DEPTH, CAMERA)[6:-6, 6:-6]
    assert np.abs(encoded[..., 1:] - (128 + 127 * normal[:2])).max() <= 2


def test_mirroring_the_encoding_is_encoding_the_mirrored_scene():
    left, right = (encode(plane(x, 0.3, 2)[1], DEPTH, CAMERA) for x in (0.6, -0.6))
    difference = mirror(left[:, ::-1].copy(), DEPTH).astype(int) - right
    assert np.abs(difference[6:-6, 6:-6]).max() <= 1


def test_a_distance_has_one_level_whatever_else_is_in_the_frame():
    near, far = (np.full((40, 40, 1), 2, np.float32) for _ in range(2))
    near[:10], far[:10] = 1, 4
    low, high = (encode(frame, DEPTH, None)[[0, -1], 0, 0].astype(int) for frame in (near, far))
    assert low[1] == high[1]
    assert high[0] - high[1] == pytest.approx(low[1] - low[0], abs=1)
    assert high[0] > high[1]


@pytest.mark.parametrize("hole", [np.uint16(0), np.uint16(65535), np.float32("nan"), np.float32("inf")])
def test_a_hole_is_no_distance_and_makes_no_edge(hole):
    pixels = np.full((40, 40), 2000 if hole.dtype == np.uint16 else 2, hole.dtype)
    pixels[10:20, 10:20] = hole
    encoded = encode(DEPTH.reading(pixels), DEPTH, None)
    assert np.array_equal(encoded[..., 0] == 0, pixels != pixels[0, 0])
    assert (encoded[..., 1:] == 128).all()


def test_sixteen_bit_images_keep_their_steps():
    thermal = Sensor(name="thermal", channels=1, dtype="uint16", span=(29000, 31550))
    levels = encode(thermal.reading(np.array([[0, 29000, 29001, 31550]], np.uint16)), thermal, None)
    np.testing.assert_allclose(levels.ravel(), [0, 0, 0.1, 255], rtol=1e-5)


@given(st.integers(200, 4000), st.integers(200, 4000))
def test_the_working_size_keeps_the_shape_and_the_cost(width, height):
    w, h = working_size((width, height), (768, 384))
    assert w / h == pytest.approx(width / height, rel=0.01)
    assert w * h == pytest.approx(768 * 384, rel=0.045)


@pytest.mark.parametrize("text", ["768", "0x0", "768x-1", "99999x64", "axb"])
def test_a_bad_size_is_refused(text):
    with pytest.raises(InputError, match="WxH"):
        parse_size(text)
