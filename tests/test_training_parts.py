import copy
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from fieldsense.datasets.segmentation import SegmentationData
from fieldsense.errors import InputError
from fieldsense.networks.base import Supervised
from fieldsense.runtime.manifest import SegmentationManifest
from fieldsense.sensors.derived import Deriver
from fieldsense.training.augment import mix, random_view
from fieldsense.training.config import Augmentation, Config
from fieldsense.training.depthwise import quick_depthwise
from fieldsense.training.machine import Machine
from fieldsense.training.optimizers import make_optimizer
from fieldsense.training.pace import Pace, split_steps
from fieldsense.training.reach import note_extents, silence_unreached
from fieldsense.training.segmentation.areas import area_offsets
from fieldsense.training.segmentation.batches import Batches, Frames
from fieldsense.training.segmentation.config import Loss, SegmentationConfig
from fieldsense.training.segmentation.loss import SegmentationLoss, class_shares


@given(st.sampled_from([3, 5]), st.integers(1, 2), st.integers(1, 3), st.integers(1, 12), st.integers(1, 3))
def test_quick_depthwise_gradients_equal_pytorchs(kernel, stride, rate, height, batch):
    torch.manual_seed(0)
    conv = nn.Conv2d(6, 6, kernel, stride, rate * (kernel // 2), rate, groups=6, bias=False)
    x = torch.randn(batch, 6, height, 9, requires_grad=True)
    expected = torch.autograd.grad(conv(x).sin().sum(), (x, conv.weight))
    with quick_depthwise(conv):
        y = conv(x)
        assert "Depthwise" in type(y.grad_fn).__name__
        got = torch.autograd.grad(y.sin().sum(), (x, conv.weight))
    torch.testing.assert_close(got, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("shape", [(32, 48), (48, 32)])
def test_muon_steps_as_pytorchs_does_and_leaves_the_rest_to_adamw(shape):
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Conv2d(*shape, 1, bias=False), nn.Conv2d(shape[1], 3, 1))
    matrix, head = nn.Parameter(ours[0].weight.detach().flatten(1).clone()), copy.deepcopy(ours[1])
    start, config = matrix.detach().clone(), Config(learning_rate=0.01, weight_decay=0)
    optimizers = [
        make_optimizer(ours, config, Machine("cpu", "32-true", 0)),
        torch.optim.Muon([matrix], 0.01, 0, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(head.parameters(), 0.01, betas=(0.9, 0.99), weight_decay=0),
    ]
    for _ in range(3):
        for mine, theirs in zip(ours.parameters(), [matrix, *head.parameters()], strict=True):
            theirs.grad = torch.randn_like(theirs)
            mine.grad = theirs.grad.clone().view_as(mine)
        for optimizer in optimizers:
            optimizer.step()
    assert (ours[0].weight.flatten(1) - matrix).norm() < 0.05 * (matrix - start).norm()
    torch.testing.assert_close(ours[1].state_dict(), head.state_dict())


def rates(pace, step_s):
    taken = []
    while pace.stage < len(pace.lengths):
        while not pace.stage_done:
            taken.append(pace.rate("trapezoid"))
            pace.advance(step_s(pace))
        pace.next_stage()
    return taken


@given(st.floats(0.05, 0.5), st.sampled_from([[1.0], [1.0, 1.0, 2.0, 0.3]]))
def test_a_timed_run_fills_its_time_and_its_steps_repeat_the_schedule(step_s, shares):
    costs = [1, 1, 1.5, 1.2][: len(shares)]
    timed = Pace.of(shares, costs, 0, limit_s=300)
    schedule = rates(timed, lambda pace: step_s * costs[pace.stage])
    assert 285 < timed.elapsed_s <= 300
    assert rates(Pace.of(shares, costs, timed.steps_taken, None), lambda _: 1) == schedule


@pytest.mark.parametrize(
    "step_s",
    [
        lambda pace: 0.1 if pace.elapsed_s < 150 else 0.25,
        lambda pace: 0.25 if pace.elapsed_s < 120 else 0.1,
        lambda pace: 100 if pace.steps_taken == 200 else 0.1,
    ],
    ids=["slower", "faster", "stalled"],
)
@pytest.mark.parametrize("costs", [[1.0], [1.0, 3.0]])
def test_a_machine_that_changes_speed_still_ends_on_time_and_annealed(step_s, costs):
    pace = Pace.of([1.0] * len(costs), costs, 0, limit_s=300)
    schedule = rates(pace, step_s)
    assert 280 < pace.elapsed_s < 300.25
    assert schedule[-1] < 0.05


def test_batches_that_arrive_in_bursts_leave_the_schedule_as_it_was_settled():
    pace = Pace.of([1.0], [1.0], 0, limit_s=300)
    rates(pace, lambda pace: 0.02 if pace.step % 8 else 0.66)
    assert not pace.refitted
    assert 280 < pace.elapsed_s <= 300


@given(st.integers(1, 10**6), st.lists(st.floats(0.1, 10), min_size=1, max_size=6))
def test_stages_share_all_the_steps(steps, shares):
    lengths = split_steps(steps, shares)
    assert sum(lengths) == steps
    np.testing.assert_allclose(lengths, steps * np.divide(shares, sum(shares)), atol=1.001)


def test_the_loss_is_pytorchs_weighted_cross_entropy():
    torch.manual_seed(0)
    logits, labels = torch.randn(2, 3, 8, 8), torch.randint(0, 3, (2, 8, 8), dtype=torch.uint8)
    labels[:, 0] = 255
    weights = torch.tensor([1 / math.log(1.1 + share) for share in (0.7, 0.2, 0.1)])
    loss = SegmentationLoss(np.array([7, 2, 1]), Loss(dice=0))([Supervised(logits, 1, 2)], labels)
    torch.testing.assert_close(loss, 2 * F.cross_entropy(logits, labels.long(), weights, ignore_index=255))


def test_the_loss_is_nothing_for_a_perfect_answer_or_with_no_labels():
    criterion, labels = SegmentationLoss(np.ones(3, int), Loss()), torch.zeros(1, 64, 64, dtype=torch.uint8)
    labels[:, 32:] = 2
    perfect = [Supervised(50 * class_shares(labels, 3, 4), 4, 1)]
    assert criterion(perfect, labels) < 0.005
    assert criterion(perfect, torch.full_like(labels, 255)) == 0
    assert criterion(perfect, labels.flip(1)) > 50


def test_a_thin_class_keeps_its_share_of_a_coarse_cell():
    labels = torch.tensor([[[0, 1, 0, 255]] * 4], dtype=torch.uint8)
    assert class_shares(labels, 2, 4).flatten().tolist() == [0.5, 0.25]


@given(st.integers(0, 639), st.integers(0, 479), st.integers(0, 999))
def test_a_view_holds_its_focus(x, y, seed):
    settings = Augmentation(rotation_deg=0, skew=0)
    view = random_view((640, 480), (256, 224), (x, y), settings, np.random.default_rng(seed))
    column, row = np.linalg.solve(view[:, :2], (x, y) - view[:, 2])
    assert -0.5 <= column <= 255.5
    assert -0.5 <= row <= 223.5


@given(st.integers(1, 6), st.integers(0, 999))
def test_a_mixed_patch_brings_its_labels_and_every_sensor(count, seed):
    labels = np.arange(count, dtype=np.uint8)[:, None, None] * np.ones((64, 96), np.uint8)
    rgb = labels[..., None].repeat(3, axis=3)
    mix([rgb, labels], 1, np.random.default_rng(seed))
    assert (rgb == labels[..., None]).all()
    for index, mask in enumerate(labels):
        assert set(np.unique(mask)) == {index, (index - 1) % count}
        assert count == 1 or 0.11 < np.mean(mask != index) < 0.65


def batches(dataset, cache_bytes, **settings):
    data = SegmentationData(dataset)
    train = data.frames("train")
    manifest = SegmentationManifest(
        task="segmentation", architecture={"name": "fast"}, sensors=data.sensors, size=(96, 64)
    )
    frames = Frames(data, train, manifest, Deriver(data.sensors, {}, 1), cache_bytes)
    return Batches(
        frames, data.survey(train).pixels, [0, 1], 16, (64, 64), Augmentation(**settings), 0.5, (0,)
    )


def test_sensors_and_labels_move_together_and_only_images_are_relit(dataset):
    (rgb, depth), labels = batches(dataset, 1e9, degrade=0, mix=0, rotation_deg=13)(0)
    assert set(labels.unique().tolist()) == {0, 1, 2, 255}
    box = labels == 2
    assert (rgb[box][:, 0] > rgb[box][:, 2]).float().mean() > 0.97
    reds, distances = (
        torch.stack(
            [one[where][:, 0].median() for one, where in zip(x, box, strict=True) if where.any()]
        ).float()
        for x in (rgb, depth)
    )
    assert reds.std() > 10
    assert distances.std() < 1
    assert ((depth[box][:, 0] - distances[0]).abs() < 12).float().mean() > 0.85


def test_a_batch_depends_on_its_step_alone_whether_cached_or_streamed(dataset):
    cached, streamed = batches(dataset, 1e9), batches(dataset, 0)
    earlier = cached(4)
    torch.testing.assert_close(cached(5), streamed(5))
    assert not torch.equal(earlier[1], cached(5)[1])
    assert not streamed.frames._cache


def test_a_config_overrides_only_what_it_sets_in_a_recipe(tmp_path):
    (path := tmp_path / "config.yaml").write_text(
        "recipe: thesis\naugmentation: {flip: false}\nweights: w.bin"
    )
    config = SegmentationConfig.read(path)
    assert (config.optimizer, config.learning_rate, config.schedule) == ("adam", 1e-3, "poly")
    assert (config.augmentation.rotation_deg, config.augmentation.flip) == (13, False)
    assert config.weights == tmp_path / "w.bin"
    with pytest.raises(InputError, match="Did you mean batch_size"):
        SegmentationConfig.read({"batchsize": 2})


def test_offsets_undo_a_favour_to_one_class_and_leave_an_absent_one():
    rng = torch.Generator().manual_seed(0)
    honest = torch.randn(4, 40_000, generator=rng) + torch.tensor([[2], [0], [0], [-9]])
    favoured = honest + torch.tensor([[0], [0], [1.5], [0]])
    offsets = area_offsets([favoured], [honest.argmax(0)])
    assert offsets.tolist() == pytest.approx([0, 0, -1.5, 0], abs=0.02)
    assert not area_offsets([favoured[:, :0]], [honest.argmax(0)[:0]]).any()


def test_taps_that_no_crop_reached_fall_silent_and_crops_keep_their_answer():
    torch.manual_seed(0)
    wide, frozen = (torch.nn.Conv2d(2, 2, 3, padding=4, dilation=4) for _ in range(2))
    network, crop, seen = torch.nn.Sequential(wide, frozen), torch.randn(1, 2, 4, 5), {}
    before = network(crop)
    note_extents(seen, network, [frozen], lambda: network(crop))
    silence_unreached(seen)
    assert (wide.weight[0, 0] != 0).tolist() == [[False] * 3, [True] * 3, [False] * 3]
    assert frozen.weight.all()
    torch.testing.assert_close(network(crop), before)
