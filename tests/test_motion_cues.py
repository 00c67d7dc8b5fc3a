from decimal import Decimal

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from tiny import real_data
from tiny_motion import scene

from fieldsense.datasets.world import World
from fieldsense.datasets.world.writing import drive_past_carts
from fieldsense.errors import InputError
from fieldsense.formats.flow import read_flow, write_flo
from fieldsense.formats.images import read_image
from fieldsense.formats.trajectories import read_tum
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import between, pose_from
from fieldsense.sensors.motion.cues import EPIPOLAR, EXACT, FLOW, MISMATCH, RESIDUAL, Geometry, cues, halved
from fieldsense.sensors.motion.egoflow import ego_flow
from fieldsense.sensors.motion.flow import FlowModel, dis_flow, grey
from fieldsense.sensors.motion.pairing import Observation, Pairer
from fieldsense.training.augment import random_view, warp_picture
from fieldsense.training.motion.batches import Batches, warp_cues
from fieldsense.training.motion.config import MotionAugmentation
from fieldsense.training.motion.examples import Example, Pair

CAMERA = Camera(fx=140, fy=130, cx=97, cy=70, size=(192, 144))
PIXELS = np.ascontiguousarray(np.indices(CAMERA.size, np.float32).T)


def moved(turn, shift):
    return pose_from(shift, Rotation.from_rotvec(turn).as_quat())


def projected(camera, depth_m, pose):
    """The flow that OpenCV's own projection gives."""
    lens = camera.matrix, camera.coefficients
    rays = cv2.convertPointsToHomogeneous(cv2.undistortPoints(PIXELS.reshape(-1, 1, 2).astype(float), *lens))
    points = rays.reshape(-1, 3) * depth_m.reshape(-1, 1)
    seen = cv2.projectPoints(points, cv2.Rodrigues(pose[:3, :3])[0], pose[:3, 3], *lens)[0]
    return (seen.reshape(PIXELS.shape) - PIXELS).astype(np.float32)


@pytest.fixture(scope="module")
def drive():
    """Two frames of the generated world, the flow between them, and what moves."""
    (pose, first, *_), (next_pose, second, moving, flow) = drive_past_carts(
        World(), 5, 2, CAMERA, np.random.default_rng(1)
    )
    return (
        Observation(second.rgb, CAMERA, second.depth_m, next_pose, flow),
        Observation(first.rgb, CAMERA, None, pose),
        moving,
    )


def test_no_motion_gives_no_flow_and_a_sideways_step_gives_the_disparity():
    depth = np.full(PIXELS.shape[:2], 2, np.float32)
    assert np.abs(ego_flow(PIXELS, depth, CAMERA, np.eye(4))).max() < 1e-4
    assert np.allclose(ego_flow(PIXELS, depth, CAMERA, moved([0, 0, 0], [0.1, 0, 0])), (7, 0), atol=1e-4)
    assert np.abs(ego_flow(PIXELS, 0 * depth, CAMERA, moved([0, 0, 0], [0.1, 0, 0.3]))).max() < 1e-4


@pytest.mark.parametrize("seed", range(3))
def test_ego_flow_is_opencvs_projection(seed):
    rng = np.random.default_rng(seed)
    depth, pose = rng.uniform(1, 30, PIXELS.shape[:2]).astype(np.float32), moved(*rng.normal(0, 0.1, (2, 3)))
    assert np.abs(ego_flow(PIXELS, depth, CAMERA, pose) - projected(CAMERA, depth, pose)).max() < 1e-3


def test_lens_distortion_leaves_no_residual():
    camera, pose = CAMERA.model_copy(update={"distortion": (-0.1, 0.02)}), moved([0, 0.04, 0], [0, 0, 0.1])
    depth, blank = np.full(PIXELS.shape[:2], 3, np.float32), np.zeros(PIXELS.shape[:2], np.uint8)
    flow = projected(camera, depth, pose)
    assert np.abs(cues(blank, blank, flow, Geometry(camera, depth, pose))[0][..., RESIDUAL]).max() < 0.02


def test_in_the_world_exact_flow_less_ego_flow_is_nothing_on_static_surfaces(drive):
    now, before, moving = drive
    step = np.linalg.inv(before.world_from_camera) @ now.world_from_camera
    left = np.linalg.norm(now.flow - ego_flow(PIXELS, now.depth_m, CAMERA, step), axis=2)
    assert left[~moving].max() < 0.05
    assert np.median(left[moving]) > 1
    # The flow is that of the pictures too: it carries the carts' paint along.
    mismatch = Pairer()(now, before)[0][..., MISMATCH]
    unmoved = np.abs(halved(grey(now.rgb)) - halved(grey(before.rgb)))
    on_carts = halved(moving.astype(np.float32)) == 1
    assert np.median(mismatch[on_carts]) < np.median(unmoved[on_carts]) / 2


@pytest.mark.parametrize(
    ("depth", "pose", "ego"), [(1, 1, "odometry"), (1, 0, "depth"), (0, 1, "odometry"), (0, 0, "flow")]
)
def test_each_amount_of_knowledge_sets_the_carts_apart(drive, depth, pose, ego):
    now, before, moving = drive
    found, source = Pairer()(now.only(depth=depth, pose=pose), before)
    evidence = np.linalg.norm(found[..., RESIDUAL], axis=2) if depth else found[..., EPIPOLAR]
    share = halved(moving.astype(np.float32))
    assert (source, found[..., EXACT].any()) == (ego, depth)
    assert np.percentile(evidence[share == 0], 80) < 0.05
    assert np.median(evidence[share == 1]) > 0.3


def test_odometry_that_contradicts_the_flow_is_overruled(drive):
    now, before, _ = drive
    wrong = Observation(
        before.rgb, world_from_camera=before.world_from_camera @ moved([0, 0.03, 0], [0, 0, 0])
    )
    found, source = Pairer()(now, wrong)
    assert source == "depth"
    assert np.median(np.abs(found[..., RESIDUAL])) < 0.02


def test_a_pan_leaves_almost_nothing_and_unknown_flow_is_no_motion(drive):
    pairer = Pairer()
    now, before = pairer.panned(Observation(drive[0].rgb), np.random.default_rng(5))
    assert np.abs(now.flow).mean() > 0.25
    assert np.percentile(np.abs(pairer(now, before)[0][..., RESIDUAL]), 90) < 0.2
    now.flow[:80] = np.nan
    found = pairer(now, before)[0]
    assert np.isfinite(found).all()
    assert not found[:40, :, RESIDUAL].any()


@given(st.integers(0, 999))
def test_augmented_flow_still_leads_to_the_augmented_previous_frame(seed):
    rng, crop = np.random.default_rng(seed), (64, 64)
    view = random_view(CAMERA.size, crop, (96, 72), MotionAugmentation(rotation_deg=40), rng)
    # Each pixel of these frames holds its place in the scene, which has shifted by `shift`.
    shift, flat = rng.uniform(-4, 4, 2).astype(np.float32), np.zeros((72, 96, 10), np.float16)
    flat[..., FLOW] = flat[..., RESIDUAL] = shift
    now, before = warp_picture(PIXELS, view, crop), warp_picture(PIXELS - shift, view, crop)
    found = warp_cues(flat, view, crop, np.eye(2))[16, 16]
    there = (
        cv2.getRectSubPix(before[..., 0].copy(), (1, 1), 32 + found[FLOW]),
        cv2.getRectSubPix(before[..., 1].copy(), (1, 1), 32 + found[FLOW]),
    )
    assert np.ravel(there) == pytest.approx(now[32, 32], abs=0.06)
    assert np.array_equal(found[RESIDUAL], found[FLOW])


class Squares(list):
    """Examples in which a square of each side moves by 2 pixels before a still camera."""

    stills = range(1)

    def __init__(self, *sides):
        for side in sides:
            rgb, motion = np.full((64, 64, 3), side, np.uint8), np.zeros((64, 64), np.uint8)
            motion[:side, :side] = 1
            still, moved = np.zeros((2, 32, 32, 10), np.float16)
            moved[..., RESIDUAL] = moved[..., FLOW] = 2 * motion[::2, ::2, None]
            self.append(Example(rgb, motion, motion, Pair(rgb, moved), Pair(rgb, moved), Pair(rgb, still)))

    def batch(self, paired=False, **settings):
        plain = {"scale": (1, 1), "rotation_deg": 0, "skew": 0, "stretch": 1, "still": 0, "paste": 0}
        batches = Batches(self, 24, (64, 64), MotionAugmentation(**plain | settings), paired, None, (0,))
        return [tensor.numpy() for tensor in batches(0)[1:3]]


def test_a_mover_that_fills_the_frame_is_passed_over_unless_there_is_no_other():
    assert Squares(16, 48).batch()[1].mean() == 1 / 16
    assert Squares(16, 48).batch(largest=1)[1].mean() > 1 / 8
    assert Squares(48).batch()[1].mean() == 9 / 16


def test_parallax_comes_with_a_travelling_camera_and_spares_stills():
    found, motion = Squares(16).batch(parallax=1)
    assert np.abs(found[motion[:, ::2, ::2] == 0][:, RESIDUAL]).mean() > 0.02
    assert np.linalg.norm(found[..., FLOW] - found[..., RESIDUAL], axis=3).min() > 0.01
    assert not Squares(16).batch(parallax=1, still=1)[0].any()


def test_a_changed_speed_leaves_the_cameras_flow_alone_and_a_paired_frames_whole_flow():
    found, _ = Squares(16).batch(parallax=0, paste=1)
    assert np.allclose(found[..., FLOW], found[..., RESIDUAL], atol=1e-4)
    found, _ = Squares(16).batch(paired=True, parallax=1)
    assert np.unique(np.abs(found[..., FLOW])).tolist() == [0, 2]


def test_dis_finds_the_flow_to_the_previous_frame():
    (before, *_), (now, _, _, flow, _) = scene(0, 2)
    assert np.median(np.abs(dis_flow(now, before) - flow)) < 0.05


def test_dis_on_kitti():
    folder = real_data("samples/kitti-flow")
    truth = read_flow(folder / "flow_gt.png")
    first, second = (read_image(folder / f"frame{i}.png") for i in (1, 2))
    first, second = (np.broadcast_to(frame, (*frame.shape[:2], 3)).copy() for frame in (first, second))
    errors = np.linalg.norm(dis_flow(first, second) - truth, axis=2)
    assert np.nanmedian(errors) < 0.25 * np.nanmedian(np.linalg.norm(truth, axis=2))


def test_flow_files_agree_with_opencv_and_with_kittis_rule(tmp_path):
    flow = np.random.default_rng(0).integers(-900, 900, (5, 7, 2)).astype(np.float32) / 64
    cv2.writeOpticalFlow(str(tmp_path / "theirs.flo"), flow)
    write_flo(tmp_path / "ours.flo", flow)
    assert (tmp_path / "ours.flo").read_bytes() == (tmp_path / "theirs.flo").read_bytes()
    assert np.array_equal(read_flow(tmp_path / "theirs.flo"), flow)
    valid = np.arange(35).reshape(5, 7) % 3 > 0
    cv2.imwrite(str(tmp_path / "k.png"), np.dstack([valid, 64 * flow[..., ::-1] + 2**15]).astype(np.uint16))
    assert np.array_equal(
        read_flow(tmp_path / "k.png"), np.where(valid[..., None], flow, np.nan), equal_nan=True
    )
    (tmp_path / "cut.flo").write_bytes((tmp_path / "ours.flo").read_bytes()[:-4])
    with pytest.raises(InputError, match="cut short"):
        read_flow(tmp_path / "cut.flo")


@pytest.mark.filterwarnings("ignore")
def test_a_flow_model_gets_its_scaling_and_its_flow_is_resized(tmp_path):
    class Difference(torch.nn.Module):
        def forward(self, first, second):
            return first[:, :2], (first - second)[:, :2]

    torch.onnx.export(
        Difference(), (torch.zeros(1, 3, 32, 48), torch.ones(1, 3, 32, 48)), tmp_path / "f.onnx", dynamo=False
    )
    white, black = np.full((64, 144, 3), 255, np.uint8), np.zeros((64, 144, 3), np.uint8)
    assert np.allclose(FlowModel(tmp_path / "f.onnx", "-1..1")(white, black), (2 * 3, 2 * 2))


@pytest.mark.parametrize(
    "text",
    [
        "1.5 1 2 3.5 0 0 0.6 0.8\n",
        "\ufeffDrive one\r\nstamp,tx,ty,tz,qx,qy,qz,qw\r\n\r\n1.5, 1, 2, 3.5, 0, 0, 0.6, 0.8,\r\n",
        "1,5;1;2;3,5;0;0;0,6;0,8 # by wheel\n",
        "1,5\t1\t2\t3,5\t0\t0\t-0,6\t-0,8",
    ],
)
def test_poses_read_the_same_however_they_were_saved(tmp_path, text):
    (tmp_path / "poses.txt").write_bytes(text.encode())
    ((stamp, pose),) = read_tum(tmp_path / "poses.txt").items()
    assert (stamp, pose[:3, 3].tolist()) == (Decimal("1.5"), [1, 2, 3.5])
    assert np.allclose(pose[:3, :3], Rotation.from_quat([0, 0, 0.6, 0.8]).as_matrix())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 0 0 0 0 0 1", "eight numbers"),
        ("0 0 0 0 1 1 1 1", "unit quaternion"),
        ("t x y z qw qx qy qz\n0 0 0 0 1 0 0 0", "w first"),
        ("0 0 0 0 0 0 0 1\n0.0 5 0 0 0 0 0 1", "repeats"),
        ("t qx qy qz qw x y z\n0 0 0 0 1 0 0 0", "quaternion first"),
        ("# t x y z qw qx qy qz\n0 0 0 0 1 0 0 0", "w first"),
        ("# nothing", "no pose"),
    ],
)
def test_faulty_poses_are_refused(tmp_path, text, cause):
    (tmp_path / "poses.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_tum(tmp_path / "poses.txt")


def test_between_two_poses_lies_the_half_turn_even_past_180_degrees():
    middle = between(moved([0, 0, 3.0], [0, 0, 0]), moved([0, 0, 3.4], [2, 0, 0]), 0.5)
    assert np.allclose(middle, moved([0, 0, 3.2], [1, 0, 0]))
