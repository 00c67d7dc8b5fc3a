import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from fieldsense.networks.registry import ARCHITECTURES, EXPERTS, build
from fieldsense.runtime.manifest import Architecture, SegmentationManifest
from fieldsense.sensors.spec import Sensor
from fieldsense.training.operations import operations, operations_by_module
from fieldsense.training.pruning.channels import Channels
from fieldsense.training.pruning.layers import Spread, add_spread, fit_shapes
from fieldsense.training.pruning.selection import Costs, select
from fieldsense.training.pruning.task import wire
from fieldsense.training.pruning.wiring import trace
from fieldsense.training.transfer import class_axes

SMALL = {"encoder": "test_resnet"}
OPTIONS = {
    "fast": {"encoder": "mobilenetv3_small_050"},
    "fast-large": {"encoder": "test_resnet", "side_encoder": "test_resnet"},
    "upnet": {"encoder": "vgg11"},
    "adapnet": SMALL,
    "adapnet++": SMALL,
    "ssma": SMALL,
    "cmode": SMALL,
}
SIZE = 64, 32


def made(name, classes=3):
    """A network in which, as in a trained one, no branch is zero and no two norms are alike."""
    torch.manual_seed(0)
    sensors = ["a"] if name in EXPERTS else ["a", "b"]
    options = OPTIONS.get(name, SMALL | {"expert": "adapnet"})
    network = build(name, sensors, classes, **options).eval()
    fresh = copy.deepcopy(network)
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            nn.init.uniform_(module.weight, 0.5, 1)
            nn.init.normal_(module.bias, 0.1, 0.1)
            nn.init.uniform_(module.running_var, 0.8, 1.2)
    return network, fresh


def costs_of(network, wiring):
    counts = operations_by_module(network, SIZE)
    return Costs(wiring, {layer: counts[name] for name, layer in network.named_modules()}, counts[""])


def silence(wiring, alive):
    """Hooks that zero the other channels wherever they are read."""
    return [
        layer.register_forward_pre_hook(lambda _, given, own=own: given[0] * alive[own][:, None, None])
        for layer, own in wiring.inputs.items()
    ]


@torch.no_grad()
def answers(network, xs):
    return [network(*xs), network(*[None] * (len(xs) - 1), xs[-1]), [y[0] for y in network.supervised(*xs)]]


@pytest.mark.parametrize(
    ("name", "masked"), [*((name, False) for name in ARCHITECTURES), ("adapnet++", True), ("fast", True)]
)
def test_a_cut_network_is_the_whole_one_with_those_channels_silenced(name, masked):
    network, fresh = made(name)
    wiring = wire(network, {}, masked)
    channels, costs = Channels(network, wiring), costs_of(network, wiring)
    budget = max(0.6 * costs.total, costs.least)
    alive = select(costs, channels.alive, torch.rand(wiring.count), budget, by_layer=True)
    xs = [torch.randn(1, 3, 35, 50) for _ in network.streams]
    hooks = silence(wiring, alive)
    expected = answers(network, xs)
    for hook in hooks:
        hook.remove()

    channels.keep(alive)
    torch.testing.assert_close(answers(network, xs), expected, rtol=1e-3, atol=1e-4)
    widths = np.array([int(alive[group].sum()) for group in wiring.groups])
    assert operations(network, SIZE) == round(costs.at(widths)) <= budget < costs.total
    assert all((widths % 16 == 0) | (widths == costs.full))
    assert masked == any(isinstance(module, Spread) for module in network.modules())
    for expert in getattr(network, "experts", ()):
        assert expert.supervised(xs[0])[-1].logits.shape[1] == 3

    fit_shapes(fresh, {key: x.shape for key, x in network.state_dict().items()})
    fresh.load_state_dict(network.state_dict())
    torch.testing.assert_close(fresh(*xs), network(*xs))


def test_channels_that_count_classes_stay_even_before_the_last_layer():
    manifest = SegmentationManifest(
        task="segmentation",
        architecture=Architecture(name="adapnet++", options=SMALL),
        classes=tuple(map(str, range(40))),
        sensors=(Sensor(name="rgb", kind="image", channels=3, dtype="uint8", span=(0, 255)),),
        size=SIZE,
    )
    network, _ = made("adapnet++", 40)
    classify = network.decoder.classify.conv
    assert wire(network, {}).outputs[classify].all()
    assert not wire(network, class_axes(manifest)).outputs[classify].any()


class Unit(nn.Module):
    def __init__(self, between=F.relu):
        super().__init__()
        torch.manual_seed(0)
        self.stem, self.first, self.last, self.head = (
            nn.Conv2d(*widths, 1) for widths in [(3, 32), (32, 48), (48, 32), (32, 2)]
        )
        self.between = between

    def forward(self, x):
        x = self.stem(x)
        return self.head(self.last(self.between(self.first(x))) + x)


X = torch.randn(4, 3, 16, 16, generator=torch.Generator().manual_seed(0))


def channels_of(unit):
    return Channels(unit, trace(unit, lambda: unit(X)))


def test_a_shortcut_ties_channels_together_unless_the_branch_is_spread():
    unit = Unit()
    wiring = channels_of(unit).wiring
    assert torch.equal(wiring.outputs[unit.stem], wiring.outputs[unit.last])
    assert sorted(map(len, wiring.groups)) == [32, 48]
    assert wiring.branch_ends == [unit.last]

    add_spread(unit.last)
    for gone in [3, 7], [0]:  # the second time, it has been pruned before
        channels = channels_of(unit)
        alive = channels.alive.clone()
        alive[channels.wiring.outputs[unit.last][gone]] = False
        channels.keep(alive)
    assert (unit.last.out_channels, unit.stem.out_channels) == (29, 32)
    branch = unit.last(torch.randn(1, 48, 1, 1)).flatten()
    assert (branch == 0).nonzero().flatten().tolist() == [0, 3, 7]


@pytest.mark.parametrize(
    "between",
    [
        lambda x: x.softmax(1),
        lambda x: x.flip(1),
        lambda x: x * x.mean(1, keepdim=True),
        lambda x: x * torch.ones(48, 1, 1),
        lambda x: torch.cat(x.chunk(2, 1), 1),
        nn.GroupNorm(4, 48),
        nn.Conv2d(48, 48, 1, groups=4),
    ],
)
def test_channels_that_something_unknown_mixes_are_left_alone(between):
    assert [len(group) for group in channels_of(Unit(between)).wiring.groups] == [32]


def test_taylor_scores_are_the_first_order_change_in_each_samples_loss():
    unit, target = Unit(), torch.randn(4, 2, 16, 16)
    channels = channels_of(unit)
    with channels.watched():
        loss = (unit(X) - target).square().sum()
    loss.backward()
    channels.tally()

    def losses(scales):
        hooks = silence(channels.wiring, scales)
        result = (unit.double()(X.double()) - target).square().sum((1, 2, 3)).detach()
        for hook in hooks:
            hook.remove()
        return result

    nudged = 1 - 1e-6 * torch.eye(channels.wiring.count, dtype=torch.double)[1:]
    moves = torch.stack([(losses(row) - losses(row**0)).abs().sum() for row in nudged])
    torch.testing.assert_close(channels.taylor[1:], (moves / moves.sum()).float(), rtol=1e-2, atol=1e-5)


def test_l1_scores_are_the_norms_of_the_filters():
    unit = Unit()
    channels = channels_of(unit)
    scores = channels.l1()[channels.wiring.outputs[unit.first]]
    torch.testing.assert_close(scores, unit.first.weight.flatten(1).norm(1, dim=1))


@torch.no_grad()
def test_a_channel_that_repeats_another_goes_at_almost_no_loss():
    errors = []
    for handed_over in False, True:
        unit = Unit()
        unit.first.weight[32:], unit.first.bias[32:] = 2 * unit.first.weight[:16], 2 * unit.first.bias[:16]
        channels, before = channels_of(unit), unit(X)
        alive = channels.alive.clone()
        alive[channels.wiring.outputs[unit.first][32:]] = False
        if handed_over:
            channels.hand_over(alive, lambda unit=unit: unit(X))
        channels.keep(alive)
        errors.append((unit(X) - before).norm())
    assert errors[1] < 0.03 * errors[0]


def unit_costs():
    unit = Unit()
    channels = channels_of(unit)
    counts = {layer: layer.weight.numel() for layer in unit.children()}
    return unit, channels, Costs(channels.wiring, counts, sum(counts.values()))


def test_of_two_blocks_worth_the_same_the_dearer_goes():
    unit, channels, costs = unit_costs()
    channels.keep(select(costs, channels.alive, torch.ones(len(channels.alive)), costs.total - 1, False))
    # A channel of the shortcut costs 3 + 48 + 48 + 2, and an inner one 32 + 32.
    assert (unit.stem.out_channels, unit.first.out_channels) == (16, 48)


@settings(max_examples=30)
@given(st.integers(0, 2**31), st.floats(0, 1), st.booleans())
def test_any_budget_within_reach_is_met_by_the_weakest_channels(seed, share, by_layer):
    unit, channels, costs = unit_costs()
    scores = torch.rand(len(channels.alive), generator=torch.Generator().manual_seed(seed))
    budget = costs.least + share * (costs.total - costs.least)
    alive = select(costs, channels.alive, scores, budget, by_layer)
    channels.keep(alive)
    assert sum(layer.weight.numel() for layer in unit.children()) <= round(budget)
    for group in costs.groups:
        assert (scores[group][~alive[group]] <= scores[group][alive[group]].min()).all()


def test_operations_are_those_of_the_closed_form():
    with torch.device("meta"):
        network = build("adapnet++", ["rgb"], 12, encoder="resnetv2_50")
    counts = operations_by_module(network, (768, 384))
    assert counts["decoder.stages.1.refine.1"] == 192 * 96 * 256 * 256 * 9
    assert counts["decoder.stages.1.up"] == 96 * 48 * 256 * 256 * 16
    assert operations(network, (768, 384)) == counts["streams.0"] + counts["decoder"]
