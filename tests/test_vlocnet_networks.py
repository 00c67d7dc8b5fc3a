"""VLocNet and VLocNet++ as plain modules."""

from unittest.mock import patch

import pytest
import torch
from safetensors.torch import save
from torch import nn

from fieldsense.errors import InputError
from fieldsense.networks.localization.fusion import Past
from fieldsense.networks.registry import LOCALIZATION, build_from

SIZE = 64, 64
TINY = {"encoder": "test_resnet", "hidden": 16}
SEEING = TINY | {"semantic": "adapnet"}


def build(name, classes=0, size=SIZE, **options):
    torch.manual_seed(0)
    return build_from(LOCALIZATION, name, classes, size, **options).eval()


def shaken(network):
    """With no layer left at a start that hides one of its inputs."""
    with torch.no_grad():
        for weight in network.parameters():
            weight += 0.05 * torch.randn_like(weight)
    return network


def count(module):
    return sum(weight.numel() for weight in module.parameters())


def test_vlocnet_has_the_published_layers():
    with torch.device("meta"):
        network = build("vlocnet", size=(224, 224))
    through_res3, res4, res5 = 9_536 + 215_808 + 1_219_584, 7_098_368, 14_964_736  # ResNet-50's
    wider, head = 1024 * (512 + 2048), 2049 * 1024 + 1025 * 7
    assert network.prior[0].weight.shape == (200_704, 7)
    assert count(network.encoder) == through_res3 + res4 + res5 + wider
    assert count(network.odometry) == through_res3 + 2 * res4 + res5 + wider + head
    assert count(network.head) == head
    assert not any(isinstance(module, nn.ReLU) for module in network.modules())


def test_vlocnet_pp_fuses_where_the_thesis_does():
    with torch.device("meta"), patch("torch.autocast"):  # which knows no such device
        network = build("vlocnet++", 10, (224, 224), encoder="resnetv2_50")
        answer = network(torch.zeros(1, 3, 224, 224))
    assert {name: x.shape[1:] for name, x in answer.memory.items()} == {
        "odometry": (1024, 14, 14),
        "semantic_res4": (1024, 14, 14),
        "semantic_res5": (2048, 14, 14),
        "res5a": (2048, 7, 7),
    }
    assert count(network.fuse) == count(network.semantic.location) == 2048 + 2049 * 1024
    assert answer.semantic[0].logits.shape == (1, 10, 224, 224)


@pytest.mark.parametrize(
    ("name", "classes", "options"),
    [
        ("vlocnet", 0, TINY | {"previous_pose": "res3", "shared": "res4"}),
        ("vlocnet++", 0, TINY | {"shared": "res2"}),
        *(("vlocnet++", 3, SEEING | {"fusion": kind}) for kind in ("weighted", "input", "concat", "shared")),
    ],
)
def test_every_weight_learns_and_the_recorded_options_rebuild_the_network(name, classes, options):
    network = shaken(build(name, classes, **options)).train()
    past = Past({"pose": torch.ones(2, 7)}, partners=torch.tensor([1, 0]))
    answer = network(torch.randn(2, 3, *SIZE), past)
    sum(
        x.square().mean() for x in (answer.pose, answer.motion, *(s.logits for s in answer.semantic))
    ).backward()
    assert [key for key, weight in network.named_parameters() if weight.grad is None] == []
    save(network.state_dict())
    build(name, classes, **network.options).load_state_dict(network.state_dict())


def test_a_stream_computes_what_a_training_batch_does_and_its_first_frame_needs_no_memory():
    network, x = shaken(build("vlocnet++", 3, **SEEING)), torch.randn(2, 3, *SIZE)
    batch, first = network(x, Past(partners=torch.tensor([0, 0]))), network(x[:1])
    second, alone = (network(x[1:], Past(first.memory, torch.tensor([known]))) for known in (True, False))
    for part in (lambda one: one.pose), (lambda one: one.motion), (lambda one: one.semantic[0].logits):
        assert torch.allclose(part(batch), torch.cat([part(first), part(second)]), atol=1e-3)
        assert torch.equal(part(alone), part(network(x[1:])))
        assert not torch.equal(part(alone), part(second))


def test_the_baseline_shares_a_units_convolutions_and_not_its_statistics():
    network = build("vlocnet++", 3, **SEEING, fusion="shared")
    own, other = network.encoder["res4a"], network.semantic.units()["res4a"]
    assert own.conv1 is other.conv1
    assert own.bn1 is not other.bn1


def test_single_task_models_give_only_their_own():
    x = torch.zeros(1, 3, *SIZE)
    pose, odometry = (build("vlocnet++", 3, **TINY, tasks=[task])(x) for task in ("pose", "odometry"))
    assert (pose.pose.shape, pose.motion, pose.semantic) == ((1, 7), None, [])
    assert (odometry.pose, odometry.motion.shape, odometry.semantic) == (None, (1, 7), [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tasks": ["semantics"]}, "needs pose or odometry"),
        ({"fusion": "sum"}, "fusion is one of weighted"),
        ({"warp": ["res4f"]}, "has no res4f"),
        ({"shared": "res4"}, "warp must be"),
        ({"encoder": "test_efficientnet"}, "not a ResNet"),
    ],
)
def test_impossible_options_are_refused(options, message):
    with pytest.raises(InputError, match=message), torch.device("meta"):
        build("vlocnet++", 3, **SEEING | options)
