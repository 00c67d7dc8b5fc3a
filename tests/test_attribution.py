import numpy as np
import pytest
import torch
from torch import nn

from fieldsense.networks.base import SegmentationNetwork
from fieldsense.networks.blocks.ssma import SSMABlock
from fieldsense.networks.registry import ARCHITECTURES, EXPERT_FUSIONS, build
from fieldsense.training.attribution import PATCH, attribute, grad_cam
from fieldsense.training.segmentation.graph import normalise

SHAPE = 45, 70


class Stream(nn.Conv2d):
    def forward(self, x):
        return (super().forward(x),)


class Toy(SegmentationNetwork):
    """Linear: each stream reads its red channel at a pixel and `reach` away, and the gates are constant."""

    stride = 1

    def __init__(self, reach=0):
        super().__init__()
        kernel = 3 if reach else 1
        self.streams = nn.ModuleList(
            Stream(3, 1, kernel, padding=reach, dilation=reach or 1, bias=False) for _ in range(2)
        )
        self.fusion = SSMABlock(1, 2, 1, gate_kernel=1, norm=False)
        self.classify = nn.Conv2d(1, 2, 1, bias=False)
        self.requires_grad_(False)
        for parameter in self.parameters():
            parameter.zero_()
        for stream in self.streams:
            stream.weight[:, 0] = 1
        self.fusion.gate[2].bias.copy_(torch.tensor([0.8, 0.2]).logit())
        self.fusion.reduce.weight.fill_(1)
        self.classify.weight[1] = 1

    def decode(self, features):
        return self.classify(self.fusion(*(one[0] for one in features)))

    def supervised(self, *xs):
        raise NotImplementedError


def noise(seed=0):
    rng = np.random.default_rng(seed)
    return {name: rng.integers(0, 256, (*SHAPE, 3), np.uint8) for name in "ab"}


def red(frame):
    return normalise(torch.tensor(frame)[None])[0, 0].numpy()


def around(x, y):
    region = np.zeros(SHAPE, bool)
    region[y - 2 : y + 3, x - 2 : x + 3] = True
    return region


@pytest.mark.parametrize("seed", range(3))
def test_grad_cam_agrees_with_the_higher_derivatives_that_define_it(seed):
    torch.manual_seed(seed)
    features = torch.rand(4, 3, 5, dtype=torch.float64).requires_grad_()
    slopes = torch.randn_like(features) / 4
    score = (slopes * features).sum().exp()
    first = torch.autograd.grad(score, features, create_graph=True)[0]
    second, third = torch.zeros_like(slopes), torch.zeros_like(slopes)
    for place in np.ndindex(*features.shape):
        twice = torch.autograd.grad(first[place], features, create_graph=True)[0][place]
        second[place] = twice.detach()
        third[place] = torch.autograd.grad(twice, features, retain_graph=True)[0][place]
    alpha = second / (2 * second + features.sum((1, 2), keepdim=True) * third)
    expected = ((alpha * first.relu()).sum((1, 2), keepdim=True) * features).sum(0) / score
    torch.testing.assert_close(grad_cam(features, slopes), expected)


def test_grad_cam_has_no_pole_on_negative_features():
    features = torch.tensor([[[1.0, -3.0]]])  # as published, alpha would be 1 / (2 - 2)
    assert grad_cam(features, torch.ones(1, 1, 2))[0].tolist() == pytest.approx([2 / (2 + 4), 0])


def test_maps_of_a_linear_network_are_its_features():
    frames = noise()
    found = attribute(Toy(), frames, 1, around(30, 20))
    a, b = red(frames["a"]), red(frames["b"])
    pairs = (found.before["a"], a), (found.before["b"], b), (found.gated["b"], b)
    for cam, features in *pairs, (found.after, 0.8 * a + 0.2 * b):
        np.testing.assert_allclose(cam, features.clip(0) / features.max(), atol=1e-5)
    np.testing.assert_allclose(found.gates[1]["a"], np.full(SHAPE, 0.8), 1e-5)
    np.testing.assert_allclose(found.gates[1]["b"], np.full(SHAPE, 0.2), 1e-5)
    assert not attribute(Toy(), frames, 0, around(30, 20)).after.any()  # these features speak against class 0


@pytest.mark.parametrize("occlusion", [False, True])
def test_the_receptive_field_of_an_atrous_convolution_is_its_nine_taps(occlusion):
    frames, (x, y), reach = noise(), (50, 25), 18  # the last taps lie in patches that the edges cut short
    found = attribute(Toy(reach), frames, 1, around(x, y), occlusion)
    assert found.point == (x, y)
    for name, gate in ("a", 0.8), ("b", 0.2):
        expected, plane = np.zeros(SHAPE), red(frames[name])
        for row in y - reach, y, y + reach:
            for column in x - reach, x, x + reach:
                top, left = row - row % PATCH, column - column % PATCH
                expected[top : top + PATCH, left : left + PATCH] = gate * abs(
                    plane[row, column] - plane.mean()
                )
        np.testing.assert_allclose(found.receptive_field[name], expected, atol=1e-5)
        assert reach - PATCH < found.radius(name, 0.9) < 2**0.5 * (reach + PATCH)


def small(name):
    """A network and its sensors."""
    light = {"encoder": "mobilenetv3_small_050"}
    if name in (*EXPERT_FUSIONS, "stack"):
        return build(name, "ab", 3, expert="fast", **light), "ab"
    if name.startswith("fast"):
        return build(name, "ab", 3, side_encoder=light["encoder"], **light), "ab"
    sensors = "ab" if name == "ssma" else "a"
    return build(name, list(sensors), 3, encoder="vgg11" if name == "upnet" else "resnet18"), sensors


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_every_architecture_gives_the_maps_that_it_has(name):
    torch.manual_seed(0)
    network, sensors = small(name)
    frames = {sensor: noise()[sensor] for sensor in sensors}
    found = attribute(network.eval(), frames, 2, around(30, 20))
    gated = name in ("fast", "fast-large", "ssma")
    assert list(found.before) == ([] if name == "stack" else list(sensors))
    assert (found.after is not None) == (gated or name == "stack")
    assert list(found.gates) == ([] if not gated else [4, 8, 16] if name == "ssma" else [4, 8, 16, 32])
    weights = {sensor: one.tolist() for sensor, one in found.class_gates.items()}
    assert weights == ({"a": [0.5] * 3, "b": [0.5] * 3} if name == "cmode" else {})
    for maps in found.before, found.gated, found.receptive_field, *found.gates.values():
        assert all(one.shape == SHAPE and np.isfinite(one).all() for one in maps.values())
    assert any(field.any() for field in found.receptive_field.values())
    if len(sensors) > 1:
        assert list(attribute(network, frames | {"a": None}, 2, around(30, 20)).receptive_field) == ["b"]
