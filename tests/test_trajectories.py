"""Trajectory files, the conventions of poses, and the errors of trajectories."""

from decimal import Decimal

import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation
from tiny import real_data
from tiny_places import pose, quaternion, row

from fieldsense.errors import InputError
from fieldsense.formats.trajectories import read_trajectory, read_tum, write_kitti, write_tum
from fieldsense.geometry.conventions import Convention
from fieldsense.metrics.trajectories import KITTI_M, aligned, ate, drift, pose_errors, rpe, segment_lengths


def scattered(seed, count=30):
    rng, poses = np.random.default_rng(seed), np.tile(np.eye(4), (count, 1, 1))
    poses[:, :3, :3] = Rotation.from_quat(rng.normal(size=(count, 4))).as_matrix()
    poses[:, :3, 3] = rng.normal(size=(count, 3))
    return poses


def straight(count, step_m=1.0, roll_deg=0.0):
    poses = np.tile(np.eye(4), (count, 1, 1))
    poses[:, :3, :3] = Rotation.from_rotvec(
        np.outer(range(count), [0, 0, roll_deg]), degrees=True
    ).as_matrix()
    poses[:, 2, 3] = step_m * np.arange(count)
    return poses


def test_stamps_are_written_exactly(tmp_path):
    stamps = [Decimal("000004"), Decimal("1E+2"), Decimal("1700000000.123456789"), Decimal(2**62 + 1)]
    write_tum(tmp_path / "poses.txt", dict.fromkeys(stamps, pose(0)))
    written = [line.split()[0] for line in (tmp_path / "poses.txt").read_text().splitlines()[1:]]
    assert written == ["4", "100", "1700000000.123456789", "4611686018427387905"]
    assert list(read_tum(tmp_path / "poses.txt")) == stamps


@pytest.mark.parametrize(("counts", "columns"), [((0, 1, 2), 12), ((0, 2, 3), 13)])
def test_kitti_rows_have_an_index_only_where_frames_are_missing(tmp_path, counts, columns):
    write_kitti(tmp_path / "09.txt", {count: pose(count) for count in counts})
    rows = np.loadtxt(tmp_path / "09.txt")
    assert rows.shape == (3, columns)
    assert rows[1, -12:] == pytest.approx(pose(counts[1])[:3].ravel(), abs=1e-8)
    poses, stamped = read_trajectory(tmp_path / "09.txt")
    assert (tuple(poses), stamped) == (counts, columns == 13)


@pytest.mark.parametrize("lead", [(), (0,)])
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: "\ufeffDrive nine\r\n\r\n" + text.replace("\n", "\r\n\r\n"),
        lambda text: "r11,r12,r13,x\n" + text.replace(" ", ",").replace("\n", ",\n"),
        lambda text: text.replace(" ", ", "),
        lambda text: text.replace(" ", ";").replace(".", ","),
    ],
)
def test_kitti_rows_read_the_same_however_they_were_saved(tmp_path, saved, lead):
    (tmp_path / "poses.txt").write_bytes(saved(row(*lead, pose(3)[:3].round(5))).encode())
    (found,) = read_trajectory(tmp_path / "poses.txt").poses.values()
    np.testing.assert_allclose(found, pose(3), atol=2e-5)
    np.testing.assert_allclose(found[:3, :3] @ found[:3, :3].T, np.eye(3), atol=1e-14)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (row(pose(0)[:3].T), "line 1 holds no rotation"),
        (row(pose(0)[:3]) + "1 0 0 0 0 0 0 1", "line 2 should hold twelve numbers"),
        (row(pose(0)), "eight numbers.*or else twelve"),
    ],
)
def test_faulty_kitti_rows_are_refused(tmp_path, text, cause):
    (tmp_path / "poses.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_trajectory(tmp_path / "poses.txt")


def test_each_convention_means_what_it_says():
    right, down, ahead = np.eye(3)
    for axes, columns in {"opengl": (right, -down, -ahead), "ros": (ahead, -right, -down)}.items():
        written = pose(0)
        written[:3, :3] = written[:3, :3] @ np.column_stack(columns)
        assert np.allclose(Convention(axes=axes).read(written), pose(0))
        back = Convention(axes=axes, direction="world-to-camera")
        assert np.allclose(back.read(np.linalg.inv(written)), pose(0))
    written = pose(0) * [1, 1, 1, 100]
    written[:3, :3], written[3, 3] = Rotation.from_quat(quaternion(pose(0), "wxyz")).as_matrix(), 1
    assert np.allclose(Convention(quaternion="wxyz", scale=0.01).read(written), pose(0))


def test_the_twelve_conventions_differ_and_each_undoes_itself():
    every = Convention.every(0.5)
    assert len({one.read(pose(0)).round(6).tobytes() for one in every}) == 12
    for one in every:
        assert all(np.allclose(one.read(one.write(true)), true) for true in scattered(0, 5))
        assert Convention(**yaml.safe_load(one.line)["poses"]) == one


@pytest.mark.parametrize("degrees", [0, 1e-6, 5, 90, 180])
def test_pose_errors_are_exact_at_any_angle(degrees):
    step, truth = np.eye(4), scattered(1)
    step[:3, :3] = Rotation.from_rotvec(degrees * np.array([0.6, 0, 0.8]), degrees=True).as_matrix()
    step[:3, 3] = 3, 4, 0
    metres, turned = pose_errors(truth, truth @ step)
    assert (metres, turned) == (pytest.approx(5), pytest.approx(degrees, abs=1e-10))


@pytest.mark.parametrize("seed", range(3))
def test_alignment_undoes_a_similarity_but_never_a_mirror(seed):
    truth = scattered(seed)
    moved = scattered(9)[seed] @ truth
    assert rpe([(truth, moved)]) == pytest.approx((0, 0), abs=1e-9)
    assert np.allclose(aligned(truth, moved), truth)
    moved[:, :3, 3] *= 3
    spread = np.sqrt(truth[:, :3, 3].var(axis=0).sum())
    assert ate(truth, aligned(truth, moved)) == pytest.approx(2 * spread)
    moved[4] = np.nan
    assert np.allclose(np.delete(aligned(truth, moved, scale=True) - truth, 4, 0), 0)
    mirrored = truth.copy()
    mirrored[:, 0, 3] *= -1
    assert np.linalg.det(aligned(truth, mirrored, scale=True)) == pytest.approx(1)


def test_a_steady_bias_is_the_drift():
    truth, estimate = straight(50, 0.1), straight(50, 0.103, 0.02)
    assert rpe([(truth, estimate)], delta=2) == pytest.approx((0.006, 0.04))
    found = drift([(truth, estimate)])
    assert found[:2] == pytest.approx((3, 0.2))
    assert found.lengths_m == (0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4)
    # KITTI's segments end at the first frame beyond their length, and are divided by that length.
    assert drift([(straight(202), straight(202, 1.03))]).percent == pytest.approx((11 * 3.03 + 3.015) / 12)
    assert segment_lengths([straight(9), straight(202)]) == KITTI_M
    assert np.isnan(drift([(straight(9, 0), straight(9))]).percent)


@pytest.mark.parametrize(("name", "known"), [("09", (2.884, 0.249, 8.387)), ("10", (3.298, 0.305, 6.630))])
def test_kittis_known_answers(name, known):
    folder = real_data("samples/kitti-odometry")
    true, said = (read_trajectory(folder / kind / f"{name}.txt").poses for kind in ("truth", "estimate"))
    truth = np.array(list(true.values()))
    estimate = aligned(truth, np.array([said.get(i, np.full((4, 4), np.nan)) for i in true]), scale=True)
    found = drift([(truth, estimate)])
    assert (found.percent, 100 * found.deg_per_m, ate(truth, estimate)) == pytest.approx(known, abs=5e-4)


def test_quotes_dated_titles_repeated_rows_and_lost_frames_do_no_harm(tmp_path):
    rows = ["2024-05-01 morning run", "# ground truth from our new mocap system v2"]
    rows += ['"1","2","0","0","0","0","0","1"'] * 2 + ["2" + " nan" * 7, "3 4 0 0 0 0 0 1"]
    (tmp_path / "poses.txt").write_text("\n".join(rows))
    poses = read_trajectory(tmp_path / "poses.txt")[0]
    assert {stamp: pose[0, 3] for stamp, pose in poses.items()} == {1: 2, 3: 4}
