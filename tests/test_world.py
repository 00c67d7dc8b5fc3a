from dataclasses import astuple

import cv2
import numpy as np
import pytest
import yaml
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from fieldsense.datasets.world import CLASSES, World, write_segmentation
from fieldsense.datasets.world.exposure import dazzled, dimmed
from fieldsense.datasets.world.forest import TOP_M, plant
from fieldsense.datasets.world.rendering import RANGE_M
from fieldsense.datasets.world.shadows import shadow_strip, sunlit
from fieldsense.datasets.world.solids import BALL, CONE, CYLINDER, Solids, cast, join
from fieldsense.datasets.world.trail import Trail
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import mounted_pose

CAMERA = Camera(fx=140, fy=150, cx=98, cy=77, size=(203, 149))
SMALL = CAMERA.resized((43, 29))
ID = {name: value for value, name in enumerate(CLASSES)}


@pytest.fixture(scope="module")
def world():
    return World(3)


@pytest.fixture(scope="module")
def view(world):
    return world.render(world.trail.drive(1)[0], CAMERA)


def unproject(depth, camera, pose):
    v, u = np.indices(depth.shape)
    rays = np.stack([(u - camera.cx) / camera.fx, (v - camera.cy) / camera.fy, np.ones(depth.shape)], -1)
    return (rays * depth[..., None]) @ pose[:3, :3].T + pose[:3, 3]


def solid(profile, centre, axes):
    profiles, tint = np.float32([profile]), np.zeros(1, np.float32)
    return Solids(np.array([centre], float), np.array([axes], float), profiles, np.zeros(1, int), tint)


def outside(solids, points):
    """Negative inside a solid and zero on it, from the textbook equations: (solids, ...)."""
    values = []
    for centre, axes, profile in zip(solids.centre, solids.axes, solids.profile, strict=True):
        x, y, z = np.moveaxis((points - centre) @ np.linalg.inv(axes).T, -1, 0)
        side = {BALL: np.hypot(np.hypot(x, y), z) - 1, CYLINDER: np.hypot(x, y) - 1}
        side[CONE] = np.hypot(x, y) - (1 - z) / 2
        values.append(np.maximum(side[tuple(profile)], abs(z) - 1))
    return np.array(values)


@pytest.mark.parametrize("seed", range(4))
def test_rays_stop_on_the_first_surface_and_normals_stand_on_it(seed):
    rng = np.random.default_rng(seed)
    pose = mounted_pose(rng.normal(size=3), *rng.uniform(-3, 3, 3))
    centres = rng.uniform((-4, -3, 2.5, 1), (4, 3, 8, 1), (18, 4)) @ pose[:3].T
    axes = Rotation.from_quat(rng.normal(size=(18, 4))).as_matrix() * rng.uniform(0.3, 1.4, (18, 1, 3))
    solids = join(map(solid, [BALL, CYLINDER, CONE] * 6, centres, axes))
    depth, index = cast(solids, np.linalg.inv(pose), SMALL, np.full((29, 43), 10, np.float32))
    hit = index >= 0
    assert 0.2 < hit.mean() < 1
    points = unproject(depth, SMALL, pose)[hit]

    def own(points):
        return outside(solids, points)[index[hit], np.arange(hit.sum())]

    assert abs(own(points)).max() < 1e-4
    on_the_way = np.stack([unproject(depth * share, SMALL, pose) for share in np.linspace(0, 0.999, 40)])
    assert outside(solids, on_the_way).min() > 0
    gradient = np.stack([own(points + step) - own(points - step) for step in np.eye(3) * 1e-5], -1)
    cosine = (solids.normals(index[hit], np.float32(points)) * gradient).sum(1)
    assert np.mean(cosine > 0.999 * np.linalg.norm(gradient, axis=1)) > 0.99


def test_a_log_that_reaches_behind_the_camera_is_seen():
    log = solid(CYLINDER, (1.5, 0, 0), np.diag([0.5, 0.5, 20]))
    camera = Camera(fx=10, fy=10, cx=0, cy=0)
    depth, _ = cast(log, np.eye(4), camera, np.full((1, 30), 50, np.float32))
    np.testing.assert_allclose(depth[0], [50, *(10 / np.arange(1, 30))], rtol=1e-5)


def test_a_ball_shades_the_cylinder_behind_it():
    sun, centre = np.array([0.48, -0.6, 0.64]), np.array([30.0, 2, 5])
    heights = shadow_strip(solid(BALL, centre, 2 * np.eye(3)), sun, strip=1)
    points = np.random.default_rng(0).uniform((22, 0, 0), (32, 10, 8), (20000, 3))
    along = (points - centre) @ sun
    aside = np.linalg.norm(points - centre - along[:, None] * sun, axis=1)
    light = sunlit(heights, 1, sun, np.float32(points.T))
    assert light[(aside < 1.8) & (along < -2)].max() == 0
    assert light[(aside > 2.2) | (along > 2)].min() > 0.999


@pytest.mark.parametrize("seed", range(3))
def test_the_trail_bends_gently_and_knows_its_distance(seed):
    rng = np.random.default_rng(seed)
    trail, x = Trail(rng), np.arange(-10, 310, 0.01)
    y, slope = trail.centre(x)
    assert (abs(np.gradient(slope, x)) / (1 + slope**2) ** 1.5).max() < 1 / 5
    points = np.column_stack([x, y])[1000:-1000:20] + rng.uniform(-4, 4, (1500, 2))
    true = KDTree(np.column_stack([x, y])).query(points)[0]
    error = trail.distance(*points.T) - true
    assert abs(error[true < 1.1]).max() < 0.01
    assert error.min() > -0.01
    positions = np.array(trail.drive(100, step_m=0.5))[:, :2, 3]
    assert trail.distance(*positions.T).max() < 0.4
    np.testing.assert_allclose(np.linalg.norm(np.diff(positions, axis=0), axis=1), 0.5, rtol=0.15)


def test_nothing_stands_on_the_trail():
    rng = np.random.default_rng(0)
    trail = Trail(rng)
    solids = join(plant(trail, strip, rng) for strip in range(5))
    above_from_world = np.diag([1.0, 1, -1, 1])
    above_from_world[2, 3] = 1.5
    camera = Camera(fx=8, fy=8, cx=0, cy=96)
    _, index = cast(solids, above_from_world, camera, np.full((192, 800), 1.5, np.float32), parallel=True)
    v, u = np.nonzero(index >= 0)
    assert 0.9 < trail.distance(u / 8, (v - 96) / 8).min() < 1.5
    assert (solids.centre[:, 2] + np.linalg.norm(solids.axes[:, 2], axis=1)).max() < TOP_M


def test_the_trail_has_the_depth_of_a_plane(world):
    height, pitch = 1.3, 0.4
    view = world.render(mounted_pose((5, world.trail.centre(5.0)[0], height), 0.2, pitch), CAMERA)
    v, _ = np.nonzero(view.labels == ID["trail"])
    expected = height / (np.sin(pitch) + np.cos(pitch) * (v - CAMERA.cy) / CAMERA.fy)
    assert len(v) > 2000
    np.testing.assert_allclose(view.depth_m[view.labels == ID["trail"]], expected, rtol=1e-4)


@pytest.mark.parametrize("start_x", [-0.3, 4499.7])
def test_two_views_agree_on_depth_label_and_texture(world, start_x):
    """The views stand either side of a border between strips, and the later one sees less."""
    poses = world.trail.drive(2, step_m=0.6, start_x=start_x)
    first, second = (world.render(pose, CAMERA) for pose in poses)
    points = unproject(second.depth_m, CAMERA, np.linalg.inv(poses[0]) @ poses[1])
    u, v = np.float32(np.moveaxis((points @ CAMERA.matrix.T)[..., :2] / points[..., 2:], -1, 0))
    depth = cv2.remap(first.depth_m, u, v, cv2.INTER_LINEAR)
    shared = (second.depth_m > 0) & (u > 0) & (u < 202) & (v > 0) & (v < 148)
    same = shared & (abs(depth / points[..., 2] - 1) < 0.005)
    assert same.sum() > 0.75 * shared.sum()  # The rest are hidden, or on an outline.
    assert np.mean((cv2.remap(first.labels, u, v, cv2.INTER_NEAREST) == second.labels)[same]) > 0.98
    greens = cv2.remap(first.rgb, u, v, cv2.INTER_LINEAR)[..., 1], second.rgb[..., 1]
    detail = [(green - cv2.blur(np.float32(green), (7, 7)))[same] for green in greens]
    assert np.corrcoef(detail)[0, 1] > 0.7


def test_every_class_occurs_and_looks_as_it_should(view):
    assert set(np.unique(view.labels)) == set(ID.values())
    assert view.depth_m.dtype == np.float32
    np.testing.assert_array_equal(view.depth_m == 0, view.labels == ID["sky"])
    assert view.depth_m.max() < RANGE_M
    nir = [view.nir[view.labels == ID[name]].mean() for name in ("sky", "trail", "vegetation")]
    assert np.diff(nir).min() > 30
    assert view.rgb[view.labels == ID["grass"]].mean(0).argmax() == 1
    assert view.rgb[view.labels == ID["sky"]].mean(0).argmax() == 2


def test_the_seed_alone_settles_the_world(world, view):
    pose, again = world.trail.drive(1)[0], World(3)
    again.render(again.trail.drive(1, start_x=50)[0], SMALL)
    np.testing.assert_equal(astuple(again.render(pose, CAMERA)), astuple(view))
    assert np.mean(World(4).render(pose, CAMERA).labels != view.labels) > 0.1


@pytest.mark.parametrize("spoil", [dazzled, dimmed])
@pytest.mark.parametrize("seed", range(3))
def test_bad_light_hurts_rgb_most_but_leaves_a_picture(view, spoil, seed):
    spoilt = spoil(view, np.random.default_rng(seed))
    assert cv2.absdiff(spoilt.rgb, view.rgb).mean() > 4 * cv2.absdiff(spoilt.nir, view.nir).mean()
    assert np.mean((spoilt.rgb > 5) & (spoilt.rgb < 250)) > 0.4
    np.testing.assert_array_equal(spoilt.depth_m, view.depth_m)


@pytest.mark.parametrize("change", [{"size": None}, {"distortion": (0.1, 0, 0, 0)}])
def test_a_camera_that_cannot_be_rendered_is_refused(world, change):
    with pytest.raises(ValueError, match="a size and no distortion"):
        world.render(world.trail.drive(1)[0], CAMERA.model_copy(update=change))


def test_the_written_data_set_is_what_its_poses_and_camera_see(world, tmp_path):
    root = write_segmentation(tmp_path / "forest", seed=3, frames={"train": 3, "test": 2}, size=(64, 48))
    description = yaml.safe_load((root / "dataset.yaml").read_text())
    camera = Camera(**description.pop("camera"))
    assert description == {
        "task": "segmentation",
        "synthetic": True,
        "classes": list(CLASSES),
        "colors": CLASSES,
        "sensors": {"rgb": {}, "nir": {}, "depth": {"scale": 0.001}},
    }
    train, test = (np.loadtxt(root / split / "poses.txt") for split in ("train", "test"))
    assert test[:, 1].min() - train[:, 1].max() > 2 * RANGE_M - 1e-6

    stored = {}
    for kind in ("rgb", "nir", "depth", "labels"):
        paths = sorted((root / "train" / kind).iterdir())
        assert [int(path.stem) for path in paths] == list(train[:, 0]) == [0, 1, 2]
        stored[kind] = cv2.imread(str(paths[2]), cv2.IMREAD_UNCHANGED)
    pose = np.eye(4)
    pose[:3, 3], pose[:3, :3] = train[2, 1:4], Rotation.from_quat(train[2, 4:]).as_matrix()
    view = world.render(pose, camera)
    assert stored["depth"].dtype == np.uint16
    np.testing.assert_allclose(stored["depth"] * 0.001, view.depth_m, atol=0.001)
    np.testing.assert_array_equal(stored["labels"], view.labels)
    assert cv2.absdiff(stored["rgb"][..., ::-1], view.rgb).mean() < 0.1
    assert cv2.absdiff(stored["nir"], view.nir).mean() < 0.1
