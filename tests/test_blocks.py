"""The published networks' building blocks."""

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fieldsense.networks.blocks.conv import PooledBatchNorm, UpConvBN
from fieldsense.networks.blocks.decoder import Decoder, Features
from fieldsense.networks.blocks.easpp import EASPP
from fieldsense.networks.blocks.multiscale import MultiscaleConv
from fieldsense.networks.blocks.ssma import ChannelAttention, SSMABlock


@pytest.fixture(autouse=True)
def _seed() -> None:
    torch.manual_seed(0)


def offsets_seen(module: nn.Module, channels: int) -> list[int]:
    """The horizontal offsets of the inputs on which the centre output depends."""
    for parameter in module.parameters():
        nn.init.constant_(parameter, 0.1)  # Positive, so that no ReLU hides a path.
    x = torch.ones(1, channels, 1, 65, requires_grad=True)
    module.eval()(x)[..., 32].sum().backward()
    return (x.grad[0, 0, 0].nonzero().flatten() - 32).tolist()


def test_pooled_batch_norm_trains_on_one_image_and_keeps_its_statistics() -> None:
    norm = PooledBatchNorm(2)
    norm.running_mean.fill_(1.0)
    x = torch.full((1, 2, 1, 1), 3.0, requires_grad=True)
    y = norm(x)
    y.sum().backward()
    assert y.flatten().tolist() == pytest.approx([2, 2], abs=1e-4)
    assert x.grad.all()
    assert norm.running_mean.tolist() == [1, 1]


def test_pooled_batch_norm_is_ordinary_for_larger_batches() -> None:
    x = torch.randn(3, 2, 1, 1)
    torch.testing.assert_close(PooledBatchNorm(2)(x), nn.BatchNorm2d(2)(x))


@pytest.mark.parametrize("factor", [2, 4])
def test_transposed_convolution_starts_as_bilinear(factor: int) -> None:
    x = torch.randn(1, 3, 5, 7)
    inside = (..., slice(factor, -factor), slice(factor, -factor))
    expected = F.interpolate(x, scale_factor=factor, mode="bilinear")
    torch.testing.assert_close(UpConvBN(3, factor).conv(x)[inside], expected[inside])


@pytest.mark.parametrize("groups", [1, 4])
def test_split_kernel_at_rate_one_equals_the_whole(groups: int) -> None:
    conv, norm = nn.Conv2d(8, 8, 3, padding=1, groups=groups, bias=False), nn.BatchNorm2d(8).eval()
    for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        nn.init.uniform_(tensor, 0.1, 1.0)
    x = torch.randn(2, 8, 9, 9)
    torch.testing.assert_close(MultiscaleConv.split(conv, norm, (1, 1)).eval()(x), norm(conv(x)).relu())


def test_multiscale_convolution_sees_both_rates() -> None:
    assert offsets_seen(MultiscaleConv(4, 4, (2, 16)), 4) == [-16, -2, 0, 2, 16]


def test_multiscale_convolution_refuses_uneven_shares() -> None:
    with pytest.raises(ValueError, match="evenly"):
        MultiscaleConv(4, 5, (1, 2))


@pytest.mark.parametrize(("branch", "field"), [(0, 1), (1, 13), (2, 25), (3, 49)])
def test_easpp_receptive_fields(branch: int, field: int) -> None:
    offsets = offsets_seen(EASPP(4, 8).branches[branch], 4)
    assert offsets[-1] - offsets[0] + 1 == field


def test_easpp_sees_the_whole_image_at_any_width() -> None:
    assert len(offsets_seen(EASPP(4, channels=2, rates=(2,)), 4)) == 65


def test_closed_ssma_gate_shuts_out_its_stream() -> None:
    block = SSMABlock(4, streams=3, eta=16).eval()
    with torch.no_grad():
        block.gate[2].bias.copy_(torch.tensor([100.0, -100.0, 100.0]).repeat_interleave(4))
    a, b, c, other = torch.randn(4, 1, 4, 5, 6)
    fused = block(a, b, c)
    assert fused.shape == a.shape
    torch.testing.assert_close(block(a, other, c), fused)
    assert not torch.allclose(block(a, b, other), fused)


def test_channel_attention_starts_open_with_one_weight_a_channel() -> None:
    weights = ChannelAttention(16, 6)(torch.ones(4, 6, 5, 5), torch.randn(4, 16, 5, 5))
    assert (weights == weights[..., :1, :1]).all()
    assert (weights - 1).abs().max() < 0.2


def test_no_class_starts_dead_behind_the_classifiers_relu() -> None:
    decoder = Decoder(40, channels=16, skip_channels=4)
    scores: list[Tensor] = []
    decoder.classify.register_forward_hook(lambda _module, _inputs, output: scores.append(output))
    decoder(Features(torch.randn(2, 16, 4, 4), torch.randn(2, 4, 8, 8), torch.randn(2, 4, 16, 16)))
    assert (scores[0] > 0).float().mean(dim=(0, 2, 3)).min() > 0.75
