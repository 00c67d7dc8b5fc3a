import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from fieldsense.formats.outputs import claim
from fieldsense.formats.trajectories import write_tum
from fieldsense.geometry.poses import mounted_pose, quat_xyzw


def test_mounted_pose_is_the_body_rotation_then_the_optical_frame():
    body_from_camera = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
    for angles in np.random.default_rng(0).uniform(-np.pi, np.pi, (50, 3)):
        expected = np.eye(4)
        expected[:3, :3] = Rotation.from_euler("ZYX", angles).as_matrix() @ body_from_camera
        expected[:3, 3] = 1, 2, 3
        np.testing.assert_allclose(mounted_pose((1, 2, 3), *angles), expected, atol=1e-12)


def test_quaternions_match_scipy():
    for quat in np.random.default_rng(0).normal(size=(200, 4)):
        rotation, pose = Rotation.from_quat(quat), np.eye(4)
        pose[:3, :3] = rotation.as_matrix()
        np.testing.assert_allclose(quat_xyzw(pose), rotation.as_quat(canonical=True), atol=1e-12)


@pytest.mark.parametrize("axis", [(1, 0, 0), (0, 1, 0), (0, 0, 1), (0.6, -0.8, 0)])
def test_half_turns_keep_their_axis(axis):
    pose = np.eye(4)
    pose[:3, :3] = 2 * np.outer(axis, axis) - np.eye(3)
    assert abs(quat_xyzw(pose) @ (*axis, 0)) == pytest.approx(1)


def test_tum_rows_are_in_time_order_and_lose_nothing(tmp_path):
    poses = {1700000000.123456: mounted_pose((4500, -2, 1), 2.0, 0.3), 7: mounted_pose((1, 2, 3), -1, 0, 0.2)}
    write_tum(tmp_path / "poses.txt", poses)
    rows = np.loadtxt(tmp_path / "poses.txt")
    assert list(rows[:, 0]) == sorted(poses)
    for row in rows:
        np.testing.assert_allclose(row[1:4], poses[row[0]][:3, 3], atol=1e-8)
        np.testing.assert_allclose(Rotation.from_quat(row[4:]).as_matrix(), poses[row[0]][:3, :3], atol=1e-8)
    claim(tmp_path / "poses.txt")  # A rerun knows the file as its own.
