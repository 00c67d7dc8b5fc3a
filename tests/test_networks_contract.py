"""What every architecture in the registry must do."""

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load, save
from torch.utils.flop_counter import FlopCounterMode

from fieldsense.engines.graph import Graph
from fieldsense.engines.variants import VARIANTS
from fieldsense.errors import InputError
from fieldsense.networks.base import by_level
from fieldsense.networks.fast import Fast
from fieldsense.networks.registry import ARCHITECTURES, build
from fieldsense.runtime.subsets import output_names, subsets
from fieldsense.training.export import ExportError, export, quantise
from fieldsense.training.segmentation.graph import EverySubset, enlarged_argmax, normalise

CLASSES = 5
SINGLE = "upnet", "adapnet", "adapnet++"
ADAPNET = {"expert": "adapnet", "encoder": "test_resnet"}
FAST = {"expert": "fast", "encoder": "mobilenetv3_small_050"}
SMALL = {
    "upnet": {"encoder": "vgg11"},
    "adapnet": {"encoder": "resnet18"},
    "adapnet++": {"encoder": "resnet18"},
    "ssma": {"encoder": "resnet18"},
    "cmode": ADAPNET | {"per_sensor": {"thermal": FAST}},
    "lfc": ADAPNET,
    "late": ADAPNET,
    "average": ADAPNET,
    "maximum": ADAPNET,
    "stack": ADAPNET,
}


def make(name):
    sensors = ["rgb"] if name in SINGLE else ["rgb", "thermal"]
    return build(name, sensors, CLASSES, **SMALL.get(name, {}))


@pytest.fixture(params=ARCHITECTURES, scope="module")
def name(request):
    return request.param


@pytest.fixture(scope="module")
def network(name):
    torch.manual_seed(0)
    return make(name)


def inputs(network, batch, height, width):
    return [torch.randn(batch, 3, height, width) for _ in network.streams]


def frames(network, height, width):
    rng = np.random.default_rng(height)
    shapes = [(1, height, width, channels) for channels in (3, 1)[: len(network.streams)]]
    return {f"sensor_{i}": rng.integers(0, 256, shape, np.uint8) for i, shape in enumerate(shapes)}


@pytest.mark.parametrize("size", [(33, 47), (5, 9), (64, 96)])
@pytest.mark.parametrize("training", [False, True])
def test_any_size_and_a_batch_of_one(network, size, training):
    logits = network.train(training)(*inputs(network, 1, *size))
    assert logits.shape == (1, CLASSES, *size)
    assert logits.isfinite().all()


def test_every_weight_gets_a_gradient(network):
    """A fusion's experts learn from their own outputs, in stages of their own."""
    network.train().zero_grad()
    xs = inputs(network, 2, 45, 70)
    outputs = network.supervised(*xs)
    for expert, x in zip(getattr(network, "experts", []), xs, strict=False):
        outputs += expert.supervised(x)
    for logits, stride, *_ in outputs:
        assert logits.shape == (2, CLASSES, -(-45 // stride), -(-70 // stride))
    sum(weight * logits.square().mean() for logits, _, weight, _ in outputs).backward()
    assert [n for n, p in network.named_parameters() if p.grad is None or not p.grad.isfinite().all()] == []


def test_save_and_load(network, name):
    other, xs = make(name).eval(), inputs(network, 1, 40, 40)
    other.load_state_dict(load(save(network.state_dict())))
    torch.testing.assert_close(other(*xs), network.eval()(*xs))


def test_both_engines_give_the_networks_labels_for_each_subset_at_a_new_size(network, tmp_path):
    every = subsets(len(network.streams))
    outputs = tuple(name for subset in every for name in output_names(subset))
    export(EverySubset(network), [frames(network, 64, 96), frames(network, 41, 35)], outputs, tmp_path)
    unseen = frames(network, 75, 50)
    xs = [normalise(torch.tensor(frame)) for frame in unseen.values()]
    for subset in every:
        expected = network(*(x if i in subset else None for i, x in enumerate(xs))).argmax(1).numpy()
        for variant in "openvino-fp32", "onnxruntime-fp32":
            given = {f"sensor_{i}": unseen[f"sensor_{i}"] for i in subset}
            labels, _ = Graph(tmp_path, VARIANTS[variant])(given, output_names(subset))
            assert labels.dtype == np.uint8
            assert np.mean(labels == expected) > 0.995


def test_a_graph_that_differs_from_its_network_is_an_error(tmp_path):
    class Branching(torch.nn.Module):
        def forward(self, x):
            return (x * 2 if x.shape[1] > 4 else x * 3,)

    examples = [{"x": np.ones((1, side), np.float32)} for side in (8, 2)]
    with pytest.raises(ExportError, match="differs"):
        export(Branching(), examples, ("y",), tmp_path)


def test_int8_leaves_the_first_convolution_and_other_outputs_in_floats(tmp_path):
    class Two(torch.nn.Sequential):
        def forward(self, x):
            return super().forward(normalise(x)), self[0](normalise(x))

    network = Two(torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU(), torch.nn.Conv2d(8, 8, 3))
    examples = [{"x": np.full((1, side, side, 3), side, np.uint8)} for side in (8, 9)]
    export(network, examples, ("y", "z"), tmp_path)
    quantise(tmp_path, examples, ("y",))
    spare, exact = (
        Graph(tmp_path, VARIANTS[f"onnxruntime-{p}"])(examples[0], ("z",)) for p in ("int8", "fp32")
    )
    np.testing.assert_array_equal(spare, exact)
    nodes = onnx.load_model(tmp_path / "graph-int8.onnx").graph.node
    restored = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
    assert [node.input[0] in restored for node in nodes if node.op_type == "Conv"] == [False, True]


def test_fast_spends_nothing_on_a_sensor_that_is_left_out():
    def operations(network, *xs):
        with FlopCounterMode(display=False) as counter:
            network.eval()(*xs)
        return counter.get_total_flops()

    x = torch.zeros(1, 3, 64, 64)
    assert operations(Fast("abc", CLASSES), x, None, None) == operations(Fast("a", CLASSES), x)


def test_dropping_sensors_keeps_enough_in_every_sample():
    torch.manual_seed(0)
    (level,) = by_level([[torch.ones(400, 1, 1, 1)] for _ in range(4)], dropout=0.6, keep=2)
    assert set(sum(level).flatten().tolist()) == {2, 3, 4}


@given(st.sampled_from([1, 2, 4, 8]), st.integers(1, 9), st.integers(1, 9), st.integers(0, 99))
def test_enlarged_argmax_equals_interpolation(stride, height, width, seed):
    logits = torch.randn(1, 6, height, width, generator=torch.Generator().manual_seed(seed))
    expected = F.interpolate(logits, scale_factor=stride, mode="bilinear").argmax(1)
    assert torch.equal(
        enlarged_argmax(logits, stride)[:, : height * stride, : width * stride].long(), expected
    )


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("fats", {}, "Did you mean fast"),
        *((name, {}, "--sensors a") for name in SINGLE),
        ("fast", {"width": 3}, "width"),
        ("cmode", {"expert": "ssma"}, "not a single-sensor network"),
        ("cmode", ADAPNET | {"gate_widht": 3}, "gate_widht"),
        ("cmode", ADAPNET | {"gate_width": 0}, "gate_width is 1 or more"),
        ("late", {"per_sensor": {"c": {}}}, "the sensors are a, b"),
        ("stack", {"expert": "upnet", "encoder": "resnet18"}, "built on VGG"),
        ("ssma", {"encoder": "test_resnet", "context": "asp"}, "one of easpp, bottleneck, aspp"),
        ("ssma", {"auxiliary_weights": [1]}, "two numbers"),
        ("ssma", {"encoder": "test_resnet", "eta": 0}, "eta is 1 or more"),
    ],
)
def test_a_wrong_request_names_the_way_on(name, options, message):
    with pytest.raises(InputError, match=message):
        build(name, ["a", "b"], 3, **options)
