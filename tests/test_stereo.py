from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from tiny import real_data

from benchmarks.sensors import stereo_errors
from fieldsense.datasets.world import World
from fieldsense.errors import InputError
from fieldsense.formats.images import read_image
from fieldsense.geometry.camera import Camera
from fieldsense.sensors.alignment import align
from fieldsense.sensors.spec import Sensor
from fieldsense.sensors.stereo import disparity, stereo_depth, swapped

CAMERA = Camera(fx=400, fy=400, cx=239.5, cy=79.5, size=(480, 160), baseline=0.2)


def wall(shift, size=(240, 80), seed=0):
    """A textured wall that faces the cameras."""
    noise = np.random.default_rng(seed).integers(0, 256, (size[1], size[0] + shift), np.uint8)
    texture = cv2.GaussianBlur(noise, (0, 0), 1)[..., None]
    return texture[:, : size[0]], texture[:, shift:]


@pytest.mark.parametrize("shift", [1, 7, 33, 70])
def test_a_wall_near_or_far_is_at_its_distance_wherever_both_eyes_see_it(shift):
    depth = stereo_depth(*wall(shift), CAMERA)
    assert (depth.shape, depth.dtype) == ((80, 240, 1), np.float32)
    assert np.isclose(depth[:, shift + 4 :], 200 * 0.2 / shift, rtol=0.07).mean() > 0.95
    assert (depth[:, :shift] > 0).mean() < 0.05


def test_a_small_near_object_widens_the_search():
    left, right = (eye.copy() for eye in wall(4, (480, 160)))
    left[50:110, 300:360] = right[50:110, 200:260] = wall(0, (60, 60), seed=1)[0]
    found = disparity(left, right)
    assert np.median(found[55:105, 305:355]) == pytest.approx(100, abs=0.2)
    assert np.median(found) == pytest.approx(4, abs=0.2)


def test_depth_agrees_with_the_generated_world():
    world, camera = World(), Camera(fx=200, fy=200, cx=127.5, cy=79.5, size=(256, 160), baseline=0.3)
    pose = world.trail.drive(1)[0]
    left = world.render(pose, camera)
    pose[:3, 3] += camera.baseline * pose[:3, 0]
    depth = stereo_depth(left.rgb, world.render(pose, camera).rgb, camera)[..., 0]
    near = (left.depth_m > 0) & (left.depth_m < 15)
    assert (depth[near] > 0).mean() > 0.6
    assert np.median(np.abs(depth / np.maximum(left.depth_m, 0.1) - 1)[near & (depth > 0)]) < 0.04


def test_colour_and_deep_pixels_match_as_grey_does_on_any_thread():
    left, right = wall(9)
    pairs = [(left, right), (left.repeat(3, 2), right), (left * np.float32(40), right * np.float32(25) + 900)]
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(disparity, *zip(*pairs * 2, strict=True)):
            assert (np.abs(found[:, 13:] - 9) < 0.5).mean() > 0.95


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("noise", [0, 2, 30])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("shape", [(16, 16), (61, 203)])
def test_blank_or_noisy_pairs_give_no_depth(noise, dtype, shape):
    left, right = np.random.default_rng(0).normal(128, noise, (2, *shape, 1)).clip(0, 255).astype(dtype)
    assert (stereo_depth(left, right, CAMERA) > 0).mean() < 0.02


def test_exchanged_eyes_give_no_depth():
    left, right = wall(12)
    assert (swapped(left, right), swapped(right, left)) == (False, True)
    assert not stereo_depth(right, left, CAMERA).any()


def test_faults_are_refused():
    left, right = wall(12)
    with pytest.raises(InputError, match="240x80 and the right one 240x40"):
        stereo_depth(left, right[:40], CAMERA)
    for camera in None, CAMERA.model_copy(update={"baseline": None}):
        with pytest.raises(InputError, match="baseline"):
            stereo_depth(left, right, camera)


def test_middlebury_disparity():
    errors = stereo_errors(real_data("samples/middlebury-stereo"))
    assert errors["density"] > 0.85
    assert errors["bad_2_of_matched"] < 0.07
    assert errors["bad_2_after_filling"] < 0.12


def test_middlebury_metres_once_the_right_eye_is_aligned_to_the_left_camera():
    folder = real_data("samples/middlebury-stereo")
    camera = Camera(fx=999.421, fy=999.421, cx=294.182, cy=252.932, size=(741, 497), baseline=0.193001)
    sensors = Sensor(name="im0"), Sensor(name="im1", camera=camera.model_copy(update={"cx": 326.96}))
    pair = align(
        {sensor.name: read_image(folder / f"{sensor.name}.png") for sensor in sensors}, sensors, camera
    )
    depth = stereo_depth(pair["im0"], pair["im1"], camera)[..., 0]
    shift = read_image(folder / "disp0GT.pfm").squeeze()
    both = (depth > 0) & np.isfinite(shift)
    assert both.mean() > 0.75
    assert np.median(np.abs(depth[both] * (shift[both] + 32.778) / (999.421 * 0.193001) - 1)) < 0.01
