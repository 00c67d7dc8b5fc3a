"""The networks against their published structure, and the loading of their encoders' weights."""

from pathlib import Path

import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from fieldsense.errors import InputError
from fieldsense.networks import backbones
from fieldsense.networks.adapnet import AdapNet
from fieldsense.networks.adapnet_pp import AdapNetPP
from fieldsense.networks.blocks.multiscale import MultiscaleConv
from fieldsense.networks.encoders import create_encoder
from fieldsense.networks.registry import build
from fieldsense.networks.ssma import SSMA
from fieldsense.networks.upnet import UpNet

SMALL = "test_resnet"
HUB_DOWNLOAD = "timm.models._builder.load_state_dict_from_hf"


@pytest.fixture(autouse=True)
def _offline(monkeypatch: pytest.MonkeyPatch) -> None:
    def refuse(*_args: object, **_kwargs: object) -> None:
        raise ConnectionError("no route to the hub")

    monkeypatch.setattr(HUB_DOWNLOAD, refuse)
    torch.manual_seed(0)


def parameters(*modules: nn.Module) -> int:
    return sum(p.numel() for module in modules for p in module.parameters())


def gmacs(network: nn.Module, sensors: int = 1, method: str = "__call__") -> dict[str, float]:
    """Billions of multiply-accumulates at 768x384, by module path."""
    with FlopCounterMode(display=False) as counter:
        getattr(network.eval(), method)(*[torch.empty(1, 3, 384, 768, device="meta")] * sensors)
    return {path: sum(flops.values()) / 2e9 for path, flops in counter.get_flop_counts().items()}


def stand_in(name: str, **timm_kwargs: object) -> nn.Module:
    """A classifier in which, as in a trained one, no two norms are alike and no branch is zero."""
    model = timm.create_model(name, **timm_kwargs).eval()
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            nn.init.uniform_(module.weight, 0.4, 0.8)
            nn.init.uniform_(module.running_var, 0.8, 1.2)
            nn.init.normal_(module.bias, std=0.1)
            nn.init.normal_(module.running_mean, std=0.1)
    return model


def test_adapnet_pp_has_the_published_counts() -> None:
    with torch.device("meta"):
        network = AdapNetPP(12, "resnetv2_50")
    stream, auxiliary = network.streams[0], parameters(network.decoder.auxiliary)
    parts = {
        "encoder.stem": (9_542, 0.694),
        "encoder.stages.0": (215_296, 3.926),
        "encoder.stages.1": (1_218_560, 6.040),
        "encoder.stages.2": (7_096_320, 8.607),
        "encoder.stages.3": (14_960_640, 17.213),
        "context": (2_044_032, 1.746),
    }
    by_part = gmacs(stream)
    for path, expected in parts.items():
        assert (parameters(stream.get_submodule(path)), round(by_part[f"Stream.{path}"], 3)) == expected
    assert parameters(stream.skip4, stream.skip8, network.decoder) - auxiliary == 4_600_976
    assert parameters(network) - auxiliary == 30_145_366
    assert parameters(network) == 30_151_558
    assert round(gmacs(network)["Global"], 2) == 73.12
    assert round(gmacs(network, method="supervised")["Global"], 2) == 73.19


def test_ssma_has_the_published_counts() -> None:
    with torch.device("meta"):
        network = SSMA(["rgb", "depth"], 12, "resnetv2_50.a1h_in1k")
    assert [parameters(block) for block in network.fusions] == [427_040, 17_360, 17_360]
    assert [parameters(stage.attention) for stage in network.decoder.stages] == [6_192, 6_192]
    assert parameters(network) - parameters(network.decoder.auxiliary) == 56_182_428
    assert round(gmacs(network, sensors=2)["Global"], 2) == 112.40


def test_adapnet_has_the_published_counts() -> None:
    with torch.device("meta"):
        network = AdapNet(12)
    assert parameters(network) == 23_623_463
    assert parameters(network) - parameters(network.streams) == 115_344
    # The original strides on a unit's first 1x1, and timm on its 3x3: 0.453 more at Res3a and at Res4a.
    assert gmacs(network)["Global"] == pytest.approx(36.03 + 2 * 0.453, abs=0.01)


@pytest.mark.parametrize(
    ("options", "millions", "operations"),
    [
        ({"context": "aspp", "refine": [1]}, 41.31, 123.71),
        ({"context": "aspp", "refine": [3]}, 42.46, 150.14),
        ({"context": "aspp"}, 43.64, 177.32),
        ({"context": "bottleneck"}, 30.03, 145.98),
    ],
    ids=["M91", "M92", "M93", "M94"],
)
def test_the_pyramids_of_table_4_10(options: dict, millions: float, operations: float) -> None:
    with torch.device("meta"):
        network = AdapNetPP(12, "resnetv2_50", **options)
    assert round((parameters(network) - parameters(network.decoder.auxiliary)) / 1e6, 2) == millions
    assert 2 * gmacs(network)["Global"] == pytest.approx(operations, abs=0.011)


@pytest.mark.parametrize(
    ("encoder", "millions"),
    [
        ("resnet50", 30.2),
        ("resnetv2_50", 30.2),
        ("resnext50_32x4d", 29.7),
        ("seresnet50", 32.7),
        ("legacy_xception", 27.5),
    ],
)
def test_the_encoders_of_table_4_13(encoder: str, millions: float) -> None:
    with torch.device("meta"):
        network = AdapNetPP(12, encoder)
    with_statistics = sum(x.numel() for key, x in network.state_dict().items() if "auxiliary" not in key)
    assert round(with_statistics / 1e6, 1) == millions


@pytest.mark.parametrize(
    ("options", "factors"),
    [
        ({"skips": 0, "units": "plain"}, [16]),
        ({"units": "multigrid"}, [2, 8]),
        ({"skips": 2, "context": "aspp"}, [2, 2, 4]),
    ],
)
def test_the_decoders_and_units_of_table_4_9(options: dict, factors: list[int]) -> None:
    with torch.device("meta"):
        network = AdapNet(12, front=False, **options)
        assert network(torch.empty(2, 3, 50, 70)).shape == (2, 12, 50, 70)
    assert [m.stride[0] for m in network.modules() if isinstance(m, nn.ConvTranspose2d)] == factors
    last = [
        m.dilation[0]
        for m in network.streams[0].encoder.net.layer4.modules()
        if getattr(m, "kernel_size", 0) == (3, 3)
    ]
    assert (
        last == {"plain": [1, 2, 2], "multigrid": [2, 4, 8], None: [2, 4, 2, 8, 2, 16]}[options.get("units")]
    )


def test_ssma_with_only_its_main_gate_takes_the_first_sensors_skips() -> None:
    network = SSMA(["a", "b"], 3, SMALL, fuse_skips=False, attention=False, auxiliary_weights=(0.4, 0.2))
    xs = torch.randn(2, 1, 3, 32, 32)
    features = network.sense_all(list(xs))
    assert len(network.fusions) == 1
    torch.testing.assert_close(network.fuse(features)[1:], features[0][1:])
    assert [output.weight for output in network.supervised(*xs)] == [1, 0.4, 0.2]


def test_he_init_restarts_all_but_the_encoder() -> None:
    networks = []
    for he_init in False, True:
        torch.manual_seed(0)
        networks.append(AdapNetPP(3, SMALL, he_init=he_init))
    torch.testing.assert_close(*(network.streams[0].encoder.state_dict() for network in networks))
    weight = networks[1].decoder.stages[0].refine[1].conv.weight
    assert weight.std().item() == pytest.approx((2 / (9 * 256)) ** 0.5, rel=0.02)


@pytest.mark.parametrize(("expert", "count"), [("adapnet++", 36_501_540), ("adapnet", 44_242_980)])
def test_cmode_has_the_published_counts(expert: str, count: int) -> None:
    with torch.device("meta"):
        network = build("cmode", ["rgb", "hha"], 12, expert=expert, gate_grid=[48, 24])
    assert parameters(network) - parameters(network.streams) == count


def test_upnet_is_vgg16_with_the_reduced_layers_and_five_refinements() -> None:
    with torch.device("meta"):
        network = UpNet(6, factor=3)
        outputs = network.supervised(torch.empty(1, 3, 64, 64))
    stream = network.streams[0]
    assert parameters(stream.encoder) == 14_714_688  # the 13 convolutions of VGG-16
    assert [x.shape for x in stream.inner.parameters() if x.ndim > 1] == [
        (1024, 512, 3, 3),
        (1024, 1024, 1, 1),
    ]
    assert [m.weight.shape for m in network.modules() if isinstance(m, nn.ConvTranspose2d)] == [
        (18, 18, 4, 4)
    ] * 5
    assert [output.logits.shape[-1] for output in outputs] == [64, 32, 16, 8, 4]
    assert sum(isinstance(m, nn.Dropout2d) and m.p > 0 for m in network.modules()) == 3


@pytest.mark.parametrize("name", ["resnetv2_50", "resnet50.a1_in1k", "resnext50_32x4d", "seresnet50"])
def test_resnet50s_have_the_published_rates_and_dropout(name: str) -> None:
    with torch.device("meta"):
        modules = list(AdapNetPP(2, name).modules())
    units = [module for module in modules if isinstance(module, MultiscaleConv)]
    rates = [tuple(part.conv.dilation[0] for part in unit.parts) for unit in units]
    assert rates == [(1, 2), (1, 2), (1, 4), (1, 8), (1, 16), (2, 4), (2, 8), (2, 16)]
    assert [module.p for module in modules if isinstance(module, nn.Dropout)] == [0.5]


@pytest.mark.parametrize("name", ["resnetv2_50", "resnet50.a1_in1k"])
def test_backbone_at_the_classifiers_rates_computes_its_features(
    name: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    classifier = stand_in(name, output_stride=16)
    monkeypatch.setattr(HUB_DOWNLOAD, lambda *_args, **_kwargs: classifier.state_dict())
    plain = dict.fromkeys(backbones.RATES, (1, 1)) | {(3, 1): (2, 2), (3, 2): (2, 2)}
    monkeypatch.setattr(backbones, "RATES", plain)
    backbone = backbones.create_backbone(name, pretrained=True, dropout=0.5).eval()
    x = torch.randn(1, 3, 64, 64)
    with torch.no_grad():
        features = backbone(x)
        torch.testing.assert_close(features[-1], classifier.forward_features(x), rtol=1e-3, atol=1e-3)
    assert [feature.shape[1:] for feature in features] == [(256, 16, 16), (512, 8, 8), (2048, 4, 4)]
    assert all(feature.min() >= 0 for feature in features)


def test_weights_out_of_reach_name_the_ways_on() -> None:
    with pytest.raises(InputError, match=r"resnet18\.a1_in1k") as error:
        create_encoder("resnet18.a1_in1k", pretrained=True)
    _, remedy = str(error.value).splitlines()
    for way in ("Connect once", "copy", "`weights: FILE.safetensors`", "`pretrained: false`"):
        assert way in remedy


def test_weights_load_from_a_file_without_warnings(tmp_path: Path, caplog: pytest.LogCaptureFixture) -> None:
    name, file = "mobilenetv3_small_050", tmp_path / "model.safetensors"
    weights = stand_in(name).state_dict()
    save_file(weights, file)
    encoder = create_encoder(name, file, features_only=True)
    assert all(torch.equal(tensor, weights[key]) for key, tensor in encoder.state_dict().items())
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("absent.safetensors", "no such file"),
        ("text.pth", "does not end in .safetensors"),
        ("text.safetensors", "cannot be read"),
        ("other.safetensors", "has no 'conv1"),
    ],
)
def test_wrong_weights_file_is_refused(tmp_path: Path, file: str, cause: str) -> None:
    (tmp_path / "text.pth").write_text("not weights")
    (tmp_path / "text.safetensors").write_text("not weights")
    save_file({"other.weight": torch.ones(1)}, tmp_path / "other.safetensors")
    with pytest.raises(InputError, match=f"{file}.*{cause}"):
        create_encoder(SMALL, tmp_path / file, features_only=True)


def test_unknown_encoder_gets_close_matches() -> None:
    with pytest.raises(InputError, match=r"Did you mean resnet50\.a1_in1k"):
        create_encoder("resnet50.a1_1k", pretrained=False)


def test_encoder_without_a_pyramid_is_refused() -> None:
    with pytest.raises(InputError, match="Choose a convolutional encoder"):
        AdapNetPP(2, "test_vit")


@pytest.mark.parametrize(("height", "width"), [(33, 47), (1, 1), (32, 64)])
def test_any_size_trains_with_a_batch_of_one(height: int, width: int) -> None:
    network, x = AdapNetPP(5, SMALL), torch.randn(1, 3, height, width)
    outputs, strides, weights, _ = zip(*network.supervised(x), strict=True)
    assert [y.shape for y in outputs] == [(1, 5, -(-height // s), -(-width // s)) for s in (1, 8, 4)]
    assert (strides, weights) == ((1, 8, 4), (1.0, 0.6, 0.5))
    torch.testing.assert_close(network(x), outputs[0])
    assert network.eval()(x).shape == outputs[0].shape


@pytest.mark.parametrize("name", ["mobilenetv3_large_100.ra_in1k", "legacy_xception"])
def test_other_encoders_fit_whatever_their_strides_and_padding(name: str) -> None:
    with torch.device("meta"):
        assert AdapNetPP(5, name)(torch.empty(1, 3, 97, 131)).shape == (1, 5, 97, 131)


def test_three_sensors_all_learn_in_bf16_and_channels_last() -> None:
    network = SSMA(["rgb", "cam.nir", "training"], 4, SMALL).to(memory_format=torch.channels_last)
    xs: list[Tensor] = [torch.randn(1, 3, 17, 23, requires_grad=True) for _ in network.sensors]
    with torch.autocast("cpu", torch.bfloat16):
        outputs = [output.logits for output in network.supervised(*xs)]
    sum((y * torch.randn_like(y)).sum() for y in outputs).backward()
    assert outputs[0].shape == (1, 4, 17, 23)
    assert all(x.grad.any() for x in xs)
    assert all(p.grad.isfinite().all() for p in network.parameters())


def test_ssma_stream_takes_over_a_trained_single_sensor_stream() -> None:
    expert, fused = AdapNetPP(3, SMALL).eval(), SSMA(["rgb", "depth"], 3, SMALL).eval()
    fused.streams[1].load_state_dict(expert.streams[0].state_dict())
    x = torch.randn(1, 3, 32, 32)
    torch.testing.assert_close(fused.streams[1](x), expert.streams[0](x))
    assert not torch.allclose(fused.streams[0](x).context, expert.streams[0](x).context)


def test_ssma_refuses_the_wrong_number_of_sensors() -> None:
    with pytest.raises(InputError, match="two or more"):
        SSMA(["rgb"], 3, SMALL)
    with pytest.raises(TypeError, match="2 inputs"):
        SSMA(["rgb", "depth"], 3, SMALL)(torch.zeros(1, 3, 8, 8))
