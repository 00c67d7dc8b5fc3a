"""Hole filling, jet and HHA."""

from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pytest
from scipy import ndimage
from tiny import real_data

from benchmarks.sensors import hha_errors
from fieldsense.formats.images import read_image
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import mounted_pose
from fieldsense.sensors.ground import find_ground
from fieldsense.sensors.hha import hha
from fieldsense.sensors.holes import fill_holes
from fieldsense.sensors.jet import jet
from fieldsense.sensors.spec import Sensor

CAMERA = Camera(fx=130, fy=125, cx=79.5, cy=59.5, size=(160, 120))
FLOOR, WALL = (2, 0.0), (0, 4.0)


def planes(pose, *walls, camera=CAMERA, reach_m=80):
    """The exact depth and world points of planes, each an (axis, position)."""
    rows, columns = np.indices(camera.size[::-1])
    rays = np.dstack([columns, rows, np.ones(rows.shape)]) @ (pose[:3, :3] @ np.linalg.inv(camera.matrix)).T
    hits = np.stack([(position - pose[axis, 3]) / (rays[..., axis] + 1e-12) for axis, position in walls])
    depth = np.where(hits > 0, hits, np.inf).min(0)[..., None]
    depth[depth > reach_m] = 0
    return depth.astype(np.float32), pose[:3, 3] + rays * depth


def degrees(a, b):
    return np.degrees(np.arccos(np.clip(a @ b, -1, 1)))


def mounted(pose):
    return CAMERA.model_copy(update={"base_from_camera": tuple(map(tuple, pose.tolist()))})


def random_depth(seed):
    rng = np.random.default_rng(seed)
    shape = (*(rng.integers(1, 5, 2) if seed % 3 == 0 else rng.integers(5, 90, 2)), 1)
    depth = (10 ** rng.uniform(-4, 4, shape) * (rng.random(shape) < rng.random() ** 3)).astype(np.float32)
    depth.flat[rng.integers(depth.size)] = 1
    depth.flags.writeable = False
    return depth


@pytest.mark.parametrize("seed", range(30))
def test_filling_keeps_measurements_and_copies_only_nearby_ones(seed):
    depth = random_depth(seed)
    filled, known = fill_holes(depth), depth > 0
    assert (filled.shape, filled.dtype) == (depth.shape, np.float32)
    assert np.array_equal(filled[known], depth[known])
    gaps = ndimage.distance_transform_edt(~known)
    for at in np.argwhere(~known)[::37]:
        sources = np.argwhere(known & (depth == filled[tuple(at)]))
        assert np.linalg.norm(sources - at, axis=1).min() <= 1.05 * gaps[tuple(at)] + 6


def test_a_thin_shadow_joins_the_background_and_an_empty_frame_stays_empty():
    depth = np.array([[5, 5, 0, 1, 1, 0, 5]] * 4, np.float32)[..., None]
    assert fill_holes(depth)[0, :, 0].tolist() == [5, 5, 5, 1, 1, 5, 5]
    assert not fill_holes(0 * depth).any()


def test_jet_is_the_usual_map_over_a_fixed_span():
    ramp = np.linspace(-1, 9, 200, dtype=np.float32).reshape(2, 100, 1)
    colours = jet(ramp, (1, 7))
    assert (colours.shape, colours.dtype) == ((2, 100, 3), np.uint8)
    assert colours[0, 0].tolist() == [0, 0, 128]
    assert colours[-1, -1].tolist() == [128, 0, 0]
    # Matplotlib's jet turns at slightly different places.
    assert np.abs(colours - 255 * matplotlib.colormaps["jet"]((ramp[..., 0] - 1) / 6)[..., :3]).mean() < 10
    assert np.array_equal(jet(ramp[:1, 30:60], (1, 7)), colours[:1, 30:60])
    assert np.array_equal(jet(np.uint8([[[3], [200]]]), (50, 200)), [[[0, 0, 128], [128, 0, 0]]])


@pytest.mark.parametrize("seed", range(8))
def test_hha_of_a_room_is_its_closed_form(seed):
    rng = np.random.default_rng(seed)
    pose = mounted_pose((0, 0, rng.uniform(0.3, 1.6)), *rng.uniform((-0.5, 0.05, -0.35), (0.5, 0.5, 0.35)))
    depth, points = planes(pose, FLOOR, WALL, (1, 3), (1, -3), (2, 2.6))
    encoded, above = hha(depth, CAMERA), points[..., 2]
    assert np.abs(encoded[..., 0] - 1020 / (depth[..., 0] + 4)).max() < 0.51
    assert np.abs(encoded[..., 1] - (32 + 223 * above / (above + 2))).max() < 3
    for surface, angle in (above < 1e-6, 0), (points[..., 0] > 4 - 1e-6, 90), (above > 2.6 - 1e-6, 180):
        inside = ndimage.binary_erosion(surface, np.ones((9, 9)))
        assert (np.abs(encoded[inside, 2] - 38.0 - angle) <= 1).all()


def test_hha_agrees_with_the_generated_world():
    errors = hha_errors(4, CAMERA)
    assert errors["gravity_deg"] < 0.5
    assert errors["camera_height_m"] < 0.04
    assert errors["median_height_levels"] < 2
    assert errors["median_floor_angle_deg"] <= 1


def test_a_street_is_told_apart_at_50_m_and_the_sky_is_black():
    depth, points = planes(mounted_pose((0, 0, 1.5), 0, 0.05, 0.1), FLOOR, (0, 50))
    depth[points[..., 2] > 12] = 0
    encoded, above = hha(depth, CAMERA), points[..., 2]
    assert not encoded[above > 14].any()
    wall = (above > 2) & (above < 10)
    assert np.abs(encoded[wall, 1] - (32 + 223 * above[wall] / (above[wall] + 2))).max() < 3
    assert np.median(encoded[wall], axis=0)[[0, 2]] == pytest.approx([19, 128], abs=1)


@pytest.mark.parametrize("seed", range(4))
def test_holes_noise_and_stray_returns_hardly_move_the_ground(seed):
    rng = np.random.default_rng(seed)
    pose = mounted_pose((0, 0, 0.5), 0.3, 0.2, -0.15)
    depth, _ = planes(pose, FLOOR, WALL)
    depth *= rng.normal(1, 0.005, depth.shape) * rng.choice([0, 1, 2], depth.shape, p=[0.1, 0.88, 0.02])
    depth[70:110, 20 * seed : 20 * seed + 50] = 0
    up, height_m = find_ground(depth, CAMERA)
    assert degrees(up, pose[2, :3]) < 1
    assert height_m == pytest.approx(0.5, abs=0.03)


def test_with_no_floor_in_view_the_mounting_or_the_usual_height_decides():
    pose = mounted_pose((3, 0, 0.8), 0, 0.1)
    depth, _ = planes(pose, FLOOR, WALL)
    up, height_m = find_ground(depth, CAMERA)
    assert degrees(up, pose[2, :3]) < 0.2
    assert height_m == pytest.approx(1.3)
    rolled = mounted_pose((3, 0, 0.8), 0, 0.1, 0.3)  # a bare wall cannot show a roll
    up, height_m = find_ground(planes(rolled, FLOOR, WALL)[0], mounted(rolled))
    assert degrees(up, rolled[2, :3]) < 0.2
    assert height_m == pytest.approx(0.8)


def test_a_camera_that_looks_steeply_down_needs_its_mounting():
    pose = mounted_pose((0, 0, 2), 0, 1.3, 0.05)
    up, height_m = find_ground(planes(pose, FLOOR)[0], mounted(mounted_pose((0, 0, 1.8), 0, 1.2)))
    assert degrees(up, pose[2, :3]) < 0.2
    assert height_m == pytest.approx(2, abs=0.01)


def test_a_large_table_is_not_the_floor():
    pose = mounted_pose((0, 0, 1.5), 0, 0.6)
    depth, _ = planes(pose, FLOOR, WALL)
    depth[40:, 20:] = planes(pose, (2, 0.75))[0][40:, 20:]
    assert find_ground(depth, CAMERA).height_m == pytest.approx(1.5, abs=0.02)


def test_the_ground_does_not_jump_as_the_floor_leaves_the_view():
    poses = [mounted_pose((0, 0, 1.0), 0, pitch, 0.1) for pitch in np.arange(0, -0.4, -0.005)]
    heights = [find_ground(planes(pose, FLOOR, WALL)[0], CAMERA).height_m for pose in poses]
    assert [heights[0], heights[-1]] == pytest.approx([1, 1.3], abs=0.02)
    assert np.abs(np.diff(heights)).max() < 0.1


def test_hha_is_the_same_at_another_size_and_in_a_mirror():
    pose, large = mounted_pose((0, 0, 1), 0.4, 0.2, 0.2), CAMERA.resized((800, 600))
    depth, _ = planes(pose, FLOOR, WALL)
    encoded = hha(depth, CAMERA).astype(int)
    assert np.abs(hha(depth[:, ::-1], CAMERA)[:, ::-1] - encoded).mean() < 0.2
    assert np.abs(hha(planes(pose, FLOOR, WALL, camera=large)[0], CAMERA)[2::5, 2::5] - encoded).mean() < 0.5


@pytest.mark.filterwarnings("error")
def test_hha_takes_any_frame_from_any_thread():
    frames = [*map(random_depth, range(30)), np.zeros((9, 7, 1), np.float32)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(hha, frames, [None] * len(frames)))
    for depth, encoded in zip(frames, results, strict=True):
        assert (encoded.shape, encoded.dtype) == ((*depth.shape[:2], 3), np.uint8)
        assert np.array_equal(encoded, hha(depth, None))
        assert (encoded[depth[..., 0] > 0, 2] >= 38).all()
    assert not results[-1].any()


def test_the_ground_of_a_real_kitchen_stays_put_as_the_camera_moves():
    sensor = Sensor(name="depth", kind="depth", channels=1, dtype="uint16", scale=0.001)
    ups, places, heights = [], [], []
    for path in sorted(real_data("redkitchen/seq-01").glob("*.depth.png"))[::3]:
        pose = np.loadtxt(str(path).replace("depth.png", "pose.txt"))
        up, height_m = find_ground(sensor.reading(read_image(path)), Camera(fx=585, fy=585, cx=320, cy=240))
        ups.append(pose[:3, :3] @ up / np.linalg.norm(pose[:3, :3] @ up))
        places.append(pose[:3, 3])
        heights.append(height_m)
    up = np.mean(ups, 0) / np.linalg.norm(np.mean(ups, 0))
    assert degrees(np.array(ups), up).max() < 4
    assert np.ptp(np.array(places) @ up - heights) < 0.35
