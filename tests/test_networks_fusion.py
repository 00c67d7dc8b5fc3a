"""The fusions of whole networks against their formulas."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from fieldsense.errors import InputError
from fieldsense.networks.adapnet import AdapNet
from fieldsense.networks.cmode import ClassGates
from fieldsense.networks.registry import EXPERT_FUSIONS, build
from fieldsense.networks.stack import Stack
from fieldsense.runtime.subsets import subsets

SMALL = {"expert": "adapnet", "encoder": "test_resnet"}


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


FORMULAS = {
    "average": lambda logits: logits.softmax(2).mean(0).log(),
    "maximum": lambda logits: logits.softmax(2).amax(0).log(),
}


@pytest.mark.parametrize("name", EXPERT_FUSIONS)
@torch.no_grad()
def test_every_subset_of_three_starts_as_its_formula_or_the_experts_mean(name):
    network, xs = build(name, "abc", 4, **SMALL).eval(), torch.randn(3, 2, 3, 21, 34)
    logits = torch.stack([expert(x) for expert, x in zip(network.experts, xs, strict=True)])
    for subset in subsets(3):
        formula = FORMULAS.get(name) if len(subset) > 1 else None
        expected = formula(logits[list(subset)]) if formula else logits[list(subset)].mean(0)
        torch.testing.assert_close(network(*(x if i in subset else None for i, x in enumerate(xs))), expected)
    assert len(network.supervised(*xs)) == 2


@pytest.mark.parametrize("name", [*EXPERT_FUSIONS, "stack"])
def test_a_fusion_refuses_one_sensor(name):
    with pytest.raises(InputError, match=r"two or more sensors.*--model adapnet"):
        build(name, ["rgb"], 3, **SMALL)


@given(st.sampled_from([None, (5, 3)]), st.sampled_from([(0, 1, 2), (0, 2), (1, 2)]), st.integers(0, 99))
def test_the_gates_equal_one_small_network_a_class_on_the_concatenation(grid, present, seed):
    torch.manual_seed(seed)
    channels = 4, 2, 3
    gates = ClassGates(channels, classes=2, width=6, grid=grid, dropout=0.5).eval()
    for weight in gates.parameters():
        nn.init.normal_(weight, std=0.2)
    xs = [torch.randn(2, width, 3, 5) * (i in present) for i, width in enumerate(channels)]
    got = gates({i: xs[i] for i in present})
    for c in range(2):
        kernel = torch.cat([one[c].view(20, -1, 3, 3) for one in gates.kernels], dim=1)
        biases = [bias[c, 0] for bias in gates.biases]
        x = F.conv2d(torch.cat(xs, dim=1), kernel, biases[0], padding=1).relu()
        x = F.linear(x.flatten(1) if grid else x.mean((2, 3)), gates.ip1[c].T, biases[1]).relu()
        torch.testing.assert_close(got[..., c], F.linear(x, gates.ip2[c].T, biases[2])[:, present].softmax(1))


def test_cmode_learns_which_sensor_to_trust_for_each_class():
    network, xs = build("cmode", "ab", 2, gate_grid=[4, 2], **SMALL).eval(), torch.randn(2, 1, 3, 40, 24)
    with torch.no_grad():
        opinions = network.sense_all(list(xs))
    wanted = torch.stack([opinions[0].logits[:, 0], opinions[1].logits[:, 1]], dim=1)
    optimizer = torch.optim.Adam(network.gates.parameters(), 0.02, eps=1e-12)
    for _ in range(30):
        optimizer.zero_grad()
        F.mse_loss(network.decode(opinions), wanted).backward()
        optimizer.step()
    trust = network.gates({i: opinion.context for i, opinion in enumerate(opinions)})
    torch.testing.assert_close(trust[0], torch.eye(2), atol=0.05, rtol=0)


@torch.no_grad()
def test_a_stack_starts_as_its_network_on_the_first_sensor():
    single, x = AdapNet(3, "test_resnet").eval(), torch.randn(1, 3, 32, 32)
    expected, stack = single(x), Stack(single, 3)
    torch.testing.assert_close(stack(x, None, None), expected)
    assert not torch.allclose(stack(x, None, x.flip(3)), expected)


@pytest.mark.parametrize(
    "options", [{"expert": "fast"}, {"expert": "upnet"}, {"expert": "adapnet++", "encoder": "resnetv2_50"}]
)
@pytest.mark.parametrize("name", ["stack", "cmode"])
def test_any_single_sensor_network_can_be_fused(name, options):
    with torch.device("meta"):
        network, x = build(name, "abc", 4, **options).eval(), torch.empty(1, 3, 37, 50)
        assert network(x, None, x).shape == (1, 4, 37, 50)
        again = build(name, "abc", 4, **network.options)
    assert repr(again) == repr(network)
