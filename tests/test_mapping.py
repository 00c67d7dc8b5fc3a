"""The geometry of maps, against points and poses that are known exactly."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from tiny_map import CAMERA, pose_at, view

from fieldsense.errors import InputError
from fieldsense.mapping.atlas import Atlas
from fieldsense.mapping.features import detect, dot, evened, feature_size, follow, match, unit
from fieldsense.mapping.finding import Search
from fieldsense.mapping.mapper import thinned
from fieldsense.mapping.solving import Sightings, solve
from fieldsense.mapping.triangulation import Sighting, misses, triangulate
from fieldsense.mapping.views import View

DOT = dot(CAMERA)
SEEDS = st.integers(0, 10**6)


def shifted(*position):
    pose = np.eye(4)
    pose[:3, 3] = position
    return pose


def cloud(rng, count=200):
    return rng.uniform([-1.5, -1, 2.5], [1.5, 1, 5], (count, 3))


def rays_of(points, pose):
    turn = cv2.Rodrigues(pose[:3, :3].T)[0]
    return cv2.projectPoints(points, turn, -pose[:3, :3].T @ pose[:3, 3], np.eye(3), None)[0][:, 0]


def atlas_of(points, true_poses, said_poses=None):
    """Each view has all the points, and they have the same descriptors in each."""
    views, levels = len(true_poses), np.random.default_rng(0).integers(-40, 40, (len(points), 64), np.int8)
    return Atlas(
        poses=np.array(true_poses if said_poses is None else said_poses),
        looks=np.eye(views, dtype=np.float16),
        counts=np.full(views, len(points)),
        points=np.vstack([(points - pose[:3, 3]) @ pose[:3, :3] for pose in true_poses]).astype(np.float32),
        descriptors=np.tile(levels, (views, 1)),
        basis=np.eye(128, 64, dtype=np.float32),
    )


def search(atlas, rays):
    return Search(atlas, rays, atlas.described(0), DOT, {})


@settings(max_examples=15)
@given(SEEDS, st.sampled_from([0, 5e6]))
def test_a_pose_is_recovered_among_wrong_matches_anywhere_on_earth(seed, far):
    rng, world = np.random.default_rng(seed), shifted(far, -far, 0)
    world[:3, :3] = Rotation.random(rng=seed).as_matrix()
    points, pose = cloud(rng), shifted(*rng.normal(0, 0.2, 3))
    rays = rays_of(points, pose)
    rays[:100] = rng.uniform(-0.6, 0.6, (100, 2))
    fix = search(atlas_of(points, [np.eye(4)], [world]), rays).among(np.arange(1))
    np.testing.assert_allclose(fix.world_from_camera, world @ pose, atol=3e-3, rtol=0)
    assert 95 <= fix.support <= 106


@settings(max_examples=15)
@given(SEEDS)
def test_wrong_matches_alone_give_no_pose(seed):
    rng = np.random.default_rng(seed)
    atlas = atlas_of(cloud(rng), [np.eye(4)] * 3)
    assert search(atlas, rng.uniform(-0.6, 0.6, (200, 2))).among(np.arange(3)) is None


def test_features_in_one_small_patch_give_no_pose():
    points = np.random.default_rng(0).uniform([-0.15, -0.15, 4], [0.15, 0.15, 4.001], (30, 3))
    assert search(atlas_of(points, [np.eye(4)]), rays_of(points, np.eye(4))).among(np.arange(1)) is None


def test_drift_between_two_views_is_interpolated_however_many_lie_on_one_side():
    points, true = (
        cloud(np.random.default_rng(0)),
        [shifted(x, 0, 0) for x in (-0.5, -0.52, -0.54, -0.56, 0.5)],
    )
    said = [shifted(0, 0.03 * (pose[0, 3] > 0), 0) @ pose for pose in true]
    for x in -0.25, 0, 0.25:
        fix = search(atlas_of(points, true, said), rays_of(points, shifted(x, 0, 0))).among(np.arange(5))
        assert fix.world_from_camera[1, 3] == pytest.approx(0.03 * (x + 0.5), abs=0.002)


def test_the_covariance_is_that_of_the_errors_in_the_worlds_axes():
    rng, world = np.random.default_rng(1), np.eye(4)
    world[:3, :3] = Rotation.from_euler("x", 90, degrees=True).as_matrix()
    points, every = cloud(rng, 60), np.arange(60)
    atlas, exact = atlas_of(points, [np.eye(4)], [world]), rays_of(points, np.eye(4))
    fixes = [solve(atlas, rng.normal(exact, DOT), Sightings(every, every), DOT) for _ in range(80)]
    poses = np.array([fix.world_from_camera for fix in fixes])
    turns = Rotation.from_matrix(poses[:, :3, :3] @ world[:3, :3].T).as_rotvec()
    ratios = np.sqrt(fixes[0].covariance.diagonal()) / np.hstack([poses[:, :3, 3], turns]).std(axis=0)
    assert 1 < ratios.min() < ratios.max() < 2.2  # it allows for 1.5 dots of noise


def test_twin_places_are_ambiguous_until_a_guess_tells_them_apart():
    points = cloud(np.random.default_rng(0))
    atlas = atlas_of(points, [np.eye(4)] * 2, [np.eye(4), shifted(30, 0, 0)])
    twins = search(atlas, rays_of(points, np.eye(4)))
    assert twins.anywhere(np.ones(2, np.float32)) is None
    assert twins.among(np.array([1])).world_from_camera[0, 3] == pytest.approx(30, abs=1e-3)
    assert search(atlas.only(np.array([False, True])), twins.rays).anywhere(np.ones(2, np.float32))


@settings(max_examples=15)
@given(SEEDS)
def test_depth_is_triangulated_although_one_view_matches_wrongly(seed):
    rng = np.random.default_rng(seed)
    points, poses = cloud(rng), [pose_at(time) @ shifted(0, time, 0) for time in (0, 0.1, 0.9, 1)]
    seen = [Sighting(np.arange(200), rays_of(points, pose), np.linalg.inv(pose)) for pose in poses]
    seen[0] = seen[0]._replace(rays=rng.permutation(seen[0].rays))
    depth_m = triangulate(rays_of(points, np.eye(4)), seen, DOT)
    assert np.mean(np.abs(depth_m / points[:, 2] - 1) < 1e-3) > 0.97


def test_turning_on_the_spot_gives_no_depth():
    points, pose = cloud(np.random.default_rng(0)), pose_at(0.8)
    pose[:3, 3] = 0.001
    seen = [Sighting(np.arange(200), rays_of(points, pose), np.linalg.inv(pose))]
    assert not triangulate(rays_of(points, np.eye(4)), seen, DOT).any()


def test_misses_are_reprojection_errors_and_vanish_along_the_ray_without_depth():
    points, pose = cloud(np.random.default_rng(0)), pose_at(0.9)
    own, motion, farther = rays_of(points, np.eye(4)), np.linalg.inv(pose), rays_of(1.2 * points, pose)
    np.testing.assert_allclose(
        misses(own, points[:, 2], farther, motion), rays_of(points, pose) - farther, atol=1e-9
    )
    np.testing.assert_allclose(misses(own, np.zeros(200), farther, motion), 0, atol=1e-9)


def test_matches_are_those_of_opencvs_ratio_test():
    a, b = (detect(evened(view(pose_at(time))[0])).descriptors for time in (0.3, 0.5))
    pairs = cv2.BFMatcher().knnMatch(a, b, 2)
    wanted = {(one.queryIdx, one.trainIdx) for one, two in pairs if one.distance < 0.85 * two.distance}
    assert len(wanted) > 100
    assert len(wanted ^ {*zip(*match(a, b), strict=True)}) <= 1
    assert not len(match(unit(np.ones((3, 8))), unit(np.ones((2, 8))))[0])


def test_features_are_followed_in_a_shifted_frame_and_not_into_another():
    grey = evened(view(pose_at(0.5))[0])
    pixels = detect(grey).pixels
    there, held = follow(grey, np.roll(grey, (3, -7), (0, 1)), pixels, pixels)
    assert held.mean() > 0.7
    assert np.median(np.abs(there - pixels - (-7, 3))[held]) < 0.05
    assert follow(grey, np.full_like(grey, 99), pixels, pixels)[1].mean() < 0.05


def test_rays_undo_a_wide_lens_to_its_corners():
    camera = CAMERA.model_copy(update={"distortion": (-0.35, 0.12, 0.002, -0.001)})
    rays = np.random.default_rng(0).uniform(-0.8, 0.8, (100, 2))
    lens = np.zeros(3), np.zeros(3), camera.matrix, camera.coefficients
    pixels = cv2.projectPoints(np.column_stack([rays, np.ones(100)]), *lens)[0][:, 0]
    np.testing.assert_allclose(camera.rays(pixels), rays, atol=1e-4)


def test_a_view_has_no_feature_on_what_can_move():
    rgb, movable = view(pose_at(0))[0], np.indices((144, 192))[1] < 100
    pixels = View.of("", np.eye(4), CAMERA, rgb, movable=movable).features.pixels
    assert len(pixels) > 50
    assert pixels[:, 0].min() > 102


def test_a_robot_that_stands_or_returns_adds_no_views():
    assert thinned(np.array([shifted(x, 0, 0) for x in (0, 0, 0.01, 0.1, 0.2, 0.1, 0.3)]), 2, 0.02) == [
        0,
        3,
        4,
        6,
    ]


@pytest.mark.parametrize(
    ("frame", "size"),
    [((640, 480), (320, 240)), ((320, 240),) * 2, ((96, 64),) * 2, ((3840, 2160), (739, 416))],
)
def test_the_working_size_is_half_the_frames_within_bounds(frame, size):
    assert feature_size(frame) == size


def test_a_map_whose_parts_disagree_is_refused(tmp_path):
    atlas = atlas_of(cloud(np.random.default_rng(0)), [np.eye(4)])
    replace(atlas, counts=atlas.counts + 1).save(tmp_path / "map.npz")
    with pytest.raises(InputError, match="damaged"):
        Atlas.load(tmp_path / "map.npz")
