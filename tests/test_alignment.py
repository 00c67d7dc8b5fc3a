import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fieldsense.errors import InputError
from fieldsense.geometry.camera import Camera
from fieldsense.sensors.alignment import align
from fieldsense.sensors.sizes import resize, resize_nearest
from fieldsense.sensors.spec import Sensor

RGB = Sensor(name="rgb")
DEPTH = Sensor(name="depth", kind="depth", channels=1, dtype="float32")
MAIN = Camera(fx=60, fy=60, cx=31.5, cy=23.5, size=(64, 48))
SIZES = st.tuples(st.integers(1, 70), st.integers(1, 70))


def frame(rgb=(48, 64), depth=(48, 64)):
    return {"rgb": np.zeros((*rgb, 3), np.uint8), "depth": np.ones((*depth, 1), np.float32)}


def test_nothing_is_copied_when_nothing_differs():
    readings = frame()
    aligned = align(readings, [RGB, DEPTH.model_copy(update={"camera": MAIN})], MAIN)
    assert all(aligned[name] is readings[name] for name in readings)


def test_the_first_sensor_present_sets_the_size():
    readings = frame(depth=(24, 32))
    assert align(readings, [RGB, DEPTH], None)["depth"].shape == (48, 64, 1)
    assert align(readings, [DEPTH, RGB], None)["rgb"].shape == (24, 32, 3)
    assert align({"depth": readings["depth"]}, [RGB, DEPTH], None)["depth"].shape == (24, 32, 1)
    assert align(readings, [RGB, DEPTH], None, (37, 29))["depth"].shape == (29, 37, 1)


def test_another_shape_needs_a_camera():
    with pytest.raises(InputError, match=r"depth is 48x48 and rgb is 64x48.*camera"):
        align(frame(depth=(48, 48)), [RGB, DEPTH], MAIN)
    with pytest.raises(InputError, match="calibrated for 64x48"):
        align(frame(depth=(48, 48)), [RGB, DEPTH.model_copy(update={"camera": MAIN})], MAIN)
    assert align(frame((720, 1280), (480, 848)), [RGB, DEPTH], None)["depth"].shape == (720, 1280, 1)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(SIZES, SIZES)
def test_depth_and_labels_never_blend(before, after):
    values = np.random.default_rng(0).choice([0, 2, 9], (before[1], before[0], 1))
    depth = resize(values.astype(np.float32), DEPTH, after)
    labels = resize_nearest(values[..., 0].astype(np.uint8), after)
    assert (depth.shape, labels.shape) == ((after[1], after[0], 1), after[::-1])
    assert {*depth.flat, *labels.flat} <= {0, 2, 9}


def test_shrinking_averages_images_and_keeps_labels_centred():
    stripes = np.tile(np.array([0, 90, 0], np.uint8), (6, 2))
    assert (resize(np.dstack([stripes] * 3), RGB, (2, 2)) == 30).all()
    assert (resize_nearest(stripes, (2, 2)) == 90).all()


@pytest.mark.parametrize("distortions", [((), ()), ((-0.3, 0.05, 0, 0), (0.4, 0, 0, 0, 0))])
def test_a_point_lands_where_the_main_camera_sees_it(distortions):
    main = MAIN.model_copy(update={"distortion": distortions[0]})
    own = Camera(fx=90, fy=90, cx=45, cy=38, distortion=distortions[1])
    point = np.array([[0.33, -0.24, 1]])

    def pixel(camera):
        lens = camera.matrix, np.array(camera.distortion or [0.0] * 4)
        return cv2.projectPoints(point, np.zeros(3), np.zeros(3), *lens)[0].ravel()

    readings = frame(depth=(90, 90))
    x, y = pixel(own).round().astype(int)
    readings["depth"][y - 2 : y + 3, x - 2 : x + 3] = 5
    sensors = [RGB, DEPTH.model_copy(update={"camera": own})]
    depth = align(readings, sensors, main)["depth"]
    np.testing.assert_allclose(np.argwhere(depth[..., 0] == 5).mean(axis=0)[::-1], pixel(main), atol=0.7)
    assert np.unique(depth).tolist() == [0, 1, 5]
    assert depth[24, 0] == 0  # beyond the narrower view
    np.testing.assert_array_equal(align({"depth": readings["depth"]}, sensors, main)["depth"], depth)
