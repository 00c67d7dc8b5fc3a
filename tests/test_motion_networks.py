import pytest
import torch

from fieldsense.networks.blocks.netwarp import NetWarp, warp
from fieldsense.networks.registry import MOTION
from fieldsense.sensors.motion.cues import CHANNELS, FLOW, RESIDUAL

SMALL = {"encoder": "test_resnet", "narrow": 8}


def inputs(height=50, width=70):
    generator = torch.Generator().manual_seed(0)
    shapes = (2, 3, height, width), (2, CHANNELS, (height + 1) // 2, (width + 1) // 2), (2, 3, height, width)
    return [torch.rand(shape, generator=generator) for shape in shapes]


@pytest.mark.parametrize(
    ("name", "classes", "options"),
    [
        ("fast", 0, {"encoder": "test_resnet", "drop_path": 0}),
        ("fast", 0, {"encoder": "test_resnet", "drop_path": 0, "neck": 4}),
        ("fast", 3, {"encoder": "mobilenetv3_small_050"}),
        ("smsnet", 3, SMALL),
        ("smsnet", 0, SMALL | {"semantic": None, "flow_stream": "F1"}),
        ("smsnet", 3, SMALL | {"fusion": "ssma", "decoder": "adapnet++", "flow_stream": "F2"}),
        ("smsnet++", 3, SMALL),
        ("smsnet++", 0, SMALL | {"semantic": None, "flow_stream": "F3", "flow_levels": "pixels"}),
        ("smsnet++", 3, SMALL | {"warp": ["res3", "res4", "easpp"], "skips": False, "flow_stream": "F5"}),
        ("smsnet++", 0, SMALL | {"edges": False, "fusion": "concatenate", "decoder": "plain"}),
    ],
)
def test_every_variant_takes_any_size_learns_everywhere_and_is_rebuilt_from_its_options(
    name, classes, options
):
    network, (x, cues, previous) = MOTION[name](classes, **options), inputs(51, 70)
    motion, semantic = network(x, cues, previous)
    assert motion.shape == (2, 2, 51, 70)
    assert (None if semantic is None else semantic.shape) == ((2, 3, 51, 70) if classes else None)
    answers = network.answers(x, cues, previous, network.remember(previous))
    sum(one.logits.square().mean() for one in (*answers.motion, *answers.semantic)).backward()
    idle = [key for key, weight in network.named_parameters() if weight.grad is None]
    assert all(key.startswith("appearance.skip") for key in idle)
    again = MOTION[name](classes, **{"drop_path": 0} if name == "fast" else {}, **network.options)
    again.load_state_dict(network.state_dict())


def test_a_neck_narrows_the_upper_levels_only_where_it_is_recorded_and_there_are_no_classes():
    def widths(classes, **options):
        network = MOTION["fast"](classes, encoder="test_resnet", drop_path=0, **options).eval()
        return [level.shape[1] for level in network.stream(inputs()[0])]

    assert widths(0, neck=4) == [16, 32, 4, 4]
    assert widths(0) == [16, 32, 48, 64]
    assert widths(3, neck=4) == widths(3)


def test_smsnets_own_streams_have_the_published_size():
    network = MOTION["smsnet"](12)
    own = sum(
        weight.numel()
        for part in (network.flow, network.fuse, network.reduce, network.up)
        for weight in part.parameters()
    )
    assert own == pytest.approx(18_106_444, rel=0.003)


def test_smsnet_reads_the_published_picture_of_the_flow():
    flow = torch.tensor([[0.3, -30.0], [0.4, 0]])[None, :, None]
    assert MOTION["smsnet"](**SMALL)._levels(flow)[0, :, 0].T.tolist() == [[2, 3, 6], [-128, 0, 255]]


def test_warping_fetches_from_where_the_flow_points():
    x, flow = (
        torch.arange(12.0).view(1, 1, 3, 4),
        torch.tensor([1.5, -1.0]).view(1, 2, 1, 1).expand(1, 2, 3, 4),
    )
    expected = torch.tensor([[1.5, 2.5, 3, 3], [1.5, 2.5, 3, 3], [5.5, 6.5, 7, 7]])
    assert torch.allclose(warp(x, flow)[0, 0], expected, atol=1e-3)
    assert torch.equal(NetWarp()(*torch.rand(2, 1, 3, 3, 4), flow), flow)


def test_the_past_starts_without_effect_and_then_follows_the_whole_flow():
    network, (x, cues, previous) = MOTION["smsnet++"](3, **SMALL).eval(), inputs(64, 64)
    assert torch.allclose(network(x, cues, previous)[1], network.semantic(x), atol=1e-4)
    torch.nn.init.normal_(network.temporal[0].reduce.weight)
    classes = network(x, cues, previous)[1]
    for channels, changes in (RESIDUAL, False), (FLOW, True):
        other = cues.clone()
        other[:, channels] += 16
        assert torch.equal(network(x, other, previous)[1], classes) != changes
