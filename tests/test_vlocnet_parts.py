"""VLocNet's layers, losses and new views, against answers worked out by hand."""

import math

import cv2
import numpy as np
import pytest
import torch

from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import mounted_pose, pose_from
from fieldsense.metrics.pose_explanation import distances as between_all
from fieldsense.metrics.pose_explanation import likeness
from fieldsense.networks.localization.fusion import WeightedFusion, sampling_grid, warped
from fieldsense.networks.localization.poses import IDENTITY, PoseHead, relative
from fieldsense.networks.localization.streams import ELU
from fieldsense.runtime.localization.lens import in_frame, in_view
from fieldsense.runtime.localization.regression import disagreement
from fieldsense.training.localization.batches import as_vector
from fieldsense.training.localization.explainer import embedding
from fieldsense.training.localization.loss import Weights, distances, inconsistency
from fieldsense.training.localization.optimizers import Alternating
from fieldsense.training.localization.views import Source, render

CAMERA = Camera(fx=50, fy=50, cx=31.5, cy=23.5, size=(64, 48))
HALF = math.sqrt(0.5)


def poses(*rows):
    return torch.tensor(rows, dtype=torch.float32)


def texture(seed=0):
    noise = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    return cv2.resize(noise, CAMERA.size, interpolation=cv2.INTER_CUBIC)


def test_errors_are_euclidean_and_blind_to_a_quaternions_sign():
    found = distances(poses((3, 4, 0, 0, 0, HALF, HALF), (0, 0, 0, 0, 0, 0, -1)), poses(IDENTITY, IDENTITY))
    assert found.numpy() == pytest.approx(np.array([[5, 2 * math.sin(math.pi / 8)], [0, 0]]))


def test_consistency_forgives_a_shared_offset_and_not_a_wrong_step():
    true, partners = poses(IDENTITY, (1, 0, 0, 0, 0, HALF, HALF)), torch.tensor([1, 0])
    assert not inconsistency(true + poses((5, 5, 5, 0, 0, 0, 0)), true, partners).any()
    found = inconsistency(poses(IDENTITY, (1, 2, 0, 0, 0, 0, 1)), true, partners)
    assert found[1].tolist() == pytest.approx([2, 2 * math.sin(math.pi / 8)])


def test_learnt_weights_add_both_terms_and_rest_at_the_errors():
    weights = Weights(torch.tensor([2.0, 0.5]))
    assert weights(torch.tensor([4.0, 3.0])).item() == pytest.approx(4 / 2 + 3 / 0.5)
    weights(torch.tensor([2.0, 0.5])).backward()
    assert weights.s.grad.tolist() == pytest.approx([0, 0], abs=1e-6)
    assert Weights(torch.ones(2), torch.tensor([1.0, 10]))(torch.tensor([4.0, 3.0])) == 34


def test_relative_motion_is_in_the_previous_cameras_axes():
    previous, current = mounted_pose((1, 2, 3), 0.4, 0.2, -0.1), mounted_pose((2, 1, 3), 1.0, -0.3)
    found = relative(*(torch.tensor(as_vector(one))[None] for one in (previous, current)))[0].numpy()
    assert pose_from(found[:3], found[3:]) == pytest.approx(np.linalg.inv(previous) @ current, abs=1e-5)


def test_a_head_answers_about_the_mean_pose_whichever_sign_the_quaternions_have():
    head = PoseHead(4, 8)
    head.fit(poses((9, 0, 0, 1, 0, 0, 0), (15, 0, 0, -1, 0, 0, 0)))
    assert head.mean.abs().tolist() == pytest.approx([12, 0, 0, 1, 0, 0, 0])
    assert head.spread[:4].tolist() == pytest.approx([math.sqrt(3)] * 3 + [1e-3])


@pytest.mark.parametrize("exporting", [False, True])
def test_weighted_fusion_is_equation_7_15(exporting, monkeypatch):
    monkeypatch.setattr(torch.onnx, "is_in_onnx_export", lambda: exporting)
    fusion = WeightedFusion(1, 1)
    a, b = torch.tensor([[[[1.0, 2.0]]]]), torch.tensor([[[[1.0, 5.0]]]])
    assert torch.equal(fusion(a, b), a)
    with torch.no_grad():
        fusion.weights[:, 0, 0], fusion.pool.weight[0, :, 0, 0] = torch.tensor([[2, 3], [4, -2]])
        fusion.pool.bias += 1
    assert fusion(a, b).flatten().tolist() == [8 - 6 + 1, 0]


def test_the_quick_elu_is_elu():
    x = torch.linspace(-4, 4, 33, dtype=torch.bfloat16, requires_grad=True)
    y = ELU()(x)
    y.sum().backward()
    exact = x.detach().float()
    assert torch.allclose(y.float(), torch.where(exact > 0, exact, exact.expm1()), atol=0.005)
    assert torch.allclose(x.grad.float(), exact.clamp(max=0).exp(), atol=0.005)


def test_a_step_to_the_right_samples_the_previous_frame_by_the_disparity():
    # A focal length of 8 cells, a step of 0.5 m and a depth of 2 m: 2 cells.
    grid = sampling_grid(torch.full((1, 1, 8, 8), 2.0), poses((0.5, 0, 0, 0, 0, 0, 1)), poses(2, 2, 0, 0))
    columns = torch.arange(8.0).expand(1, 1, 8, 8)
    assert warped(columns, grid)[0, 0, 3].tolist() == pytest.approx([2, 3, 4, 5, 6, 7, 7, 7])
    assert warped(columns[..., :4, :4], grid)[0, 0, 1].tolist() == pytest.approx([1, 2, 3, 3])


def test_a_turned_view_is_the_homography_of_its_frame():
    pose = mounted_pose((1, 2, 3), 0.3)
    turn = pose_from((0, 0, 0), (0.03, -0.05, 0.08, 1))
    view = render([Source(texture(), CAMERA, pose)], CAMERA, pose @ turn)
    homography = CAMERA.matrix @ turn[:3, :3] @ np.linalg.inv(CAMERA.matrix)
    wanted = cv2.warpPerspective(
        texture(), np.linalg.inv(homography), CAMERA.size, borderMode=cv2.BORDER_REPLICATE
    )
    assert 0.7 < view.seen.mean() < 0.95
    assert np.abs(view.rgb.astype(int) - wanted)[view.seen].max() <= 2
    assert not view.depth_m.any()


def test_a_shifted_view_of_a_wall_moves_by_the_disparity_and_other_frames_fill_it_out():
    wall, labels = np.full((48, 64), 2, np.float32), np.ones((48, 64), np.uint8)
    first, target, second = (pose_from((x, 0, 0), (0, 0, 0, 1)) for x in (0, 0.4, 0.8))
    sources = [Source(texture(), CAMERA, first, wall, labels), Source(texture(1), CAMERA, second, wall)]
    alone, both = render(sources[:1], CAMERA, target), render(sources, CAMERA, target)
    assert np.array_equal(alone.rgb[:, :54], texture()[:, 10:])  # 50 * 0.4 / 2 pixels
    assert alone.seen[0].tolist() == [True] * 54 + [False] * 10
    assert np.array_equal(both.rgb, np.hstack([texture()[:, 10:], texture(1)[:, 44:54]]))
    assert both.labels[0].tolist() == [1] * 54 + [255] * 10
    assert both.depth_m == pytest.approx(wall)


def test_another_cameras_frame_is_redrawn_for_the_view_and_its_labels_go_back():
    wide = Camera(fx=100, fy=100, cx=99.5, cy=74.5, size=(200, 150), distortion=(-0.3, 0, 0, 0))
    frame = np.zeros((150, 200, 3), np.uint8)
    column = 99.5 + 100 * 0.5 * (1 - 0.3 * 0.5**2)  # of a ray at x = 0.5
    frame[:, round(column) :] = 255
    row = in_view(frame, wide, CAMERA)[24, :, 0]
    assert (row < 128).sum() - 0.5 == pytest.approx(31.5 + 50 * 0.5, abs=0.6)
    labels = in_frame(np.uint8(np.indices((48, 64))[1] > 56), CAMERA, wide, (200, 150))[75]
    assert labels[[5, 100, 143, 149, 195]].tolist() == [255, 0, 0, 1, 255]


def test_streams_disagree_by_what_the_odometry_leaves_out():
    start, step = mounted_pose((1, 2, 3), 1), pose_from((0, 0, 1), (0, 0, 0, 1))
    extra = pose_from((0.3, 0.4, 0), (0, math.sin(0.1), 0, math.cos(0.1)))
    assert disagreement(start, start @ step @ extra, step) == pytest.approx((0.5, 0.2))


def test_alternating_optimisers_keep_their_own_moments_and_resume():
    def fresh():
        return Alternating([torch.optim.SGD([weight], lr=1, momentum=1) for _ in range(2)])

    weight = torch.zeros(1, requires_grad=True)
    optimizer = fresh()
    for gradient in 1.0, 10.0, 0.0:
        weight.grad, saved, optimizer = torch.tensor([gradient]), optimizer.state_dict(), fresh()
        optimizer.load_state_dict(saved)
        optimizer.step()
    assert weight.item() == -1 - 10 - 1


def test_the_embedding_recovers_a_path_that_was_turned_into_many_dimensions():
    rng = np.random.default_rng(0)
    path = rng.normal(size=(20, 3))
    features = path @ np.linalg.qr(rng.normal(size=(50, 3)))[0].T
    assert between_all(embedding(features)) == pytest.approx(np.linalg.norm(path - path[:, None], axis=2))
    assert likeness(3 * features, path) == pytest.approx(1)
    assert math.isnan(likeness(0 * features, path))
