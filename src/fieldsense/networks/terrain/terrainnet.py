"""TerrainNet, TerrainNet++ and their ablations (Valada's thesis, sections 3.2.2, 3.2.3 and 3.4.3.1)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from fieldsense.networks.terrain.base import GlobalStatisticalPooling, TerrainNetwork
from fieldsense.networks.terrain.spectrogram import Spectrogram

RATE = 44_100


def _group(inputs: int, width: int) -> list[nn.Module]:
    """Frequencies are channels, so the kernels slide along time alone."""
    convolutions = (
        nn.Conv1d(inputs, width, 3, padding=1),
        nn.Conv1d(width, width, 1),
        nn.Conv1d(width, width, 1),
    )
    return [*(layer for conv in convolutions for layer in (conv, nn.ReLU())), nn.MaxPool1d(2, ceil_mode=True)]


class TerrainNet(TerrainNetwork):
    """Nine convolutions, global statistical pooling and two inner products. Without `pooling` it is M1.

    It works at 44.1 kHz. `rate` is that of the recordings, above whose range it hears nothing.
    The thesis does not give `widths`, nor TerrainNet's `units`.
    """

    def __init__(
        self,
        classes: int,
        *,
        rate: int = RATE,
        clip_s: float = 0.3,
        level: bool = False,
        pooling: bool = True,
        widths: Sequence[int] = (256, 256, 256),
        units: Sequence[int] = (1024,),
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.options = {"rate": rate, "clip_s": clip_s, "level": level, "pooling": pooling}
        self.options |= {"widths": list(widths), "units": list(units), "dropout": dropout}
        self.rate, self.samples = RATE, round(clip_s * RATE)
        self.front = Spectrogram(level=level, top=0.45 * rate / RATE)
        groups = (_group(*pair) for pair in pairwise([self.front.bins, *widths]))
        self.convolutions = nn.Sequential(*(layer for group in groups for layer in group))
        self.pool = GlobalStatisticalPooling() if pooling else nn.Flatten()
        pooled = widths[-1] * (3 if pooling else -(-self.front.frames(self.samples) // 2 ** len(widths)))
        products = ((nn.Linear(*pair), nn.ReLU(), nn.Dropout(dropout)) for pair in pairwise([pooled, *units]))
        self.products = nn.Sequential(*(layer for product in products for layer in product))
        self.classify = nn.Linear(units[-1], classes)
        self.apply(_xavier)

    def features(self, pictures: Tensor) -> Tensor:
        return self.products(self.pool(self.convolutions(pictures)))


class TerrainNetPP(TerrainNet):
    """With two inner products of 4096, and an LSTM over `window` clips. Without `pooling` it is M3."""

    def __init__(
        self,
        classes: int,
        *,
        clip_s: float = 0.2,
        window: int = 5,
        hidden: int = 128,
        units: Sequence[int] = (4096, 4096),
        **options: Any,
    ) -> None:
        super().__init__(classes, clip_s=clip_s, units=units, **options)
        self.options |= {"window": window, "hidden": hidden}
        self.window = window
        self.lstm = nn.LSTM(units[-1], hidden, batch_first=True)
        self.classify = nn.Linear(hidden, classes)
        _xavier(self.classify)

    def scores(self, pictures: Tensor) -> Tensor:
        features = self.features(pictures.flatten(end_dim=1)).unflatten(0, pictures.shape[:2])
        return self.classify(self.lstm(features)[0])

    def memory(self) -> Tensor:
        return torch.zeros(2, self.window, self.lstm.hidden_size)

    def step(self, clip: Tensor, *memory: Tensor) -> tuple[Tensor, ...]:
        """A clip belongs to `window` windows. Each has a state in the memory, so one step serves them all."""
        (hidden, cell), lstm = memory[0], dict(self.lstm.named_parameters())
        heard = nn.functional.linear(
            self.features(self.front(clip)), lstm["weight_ih_l0"], lstm["bias_ih_l0"]
        )
        gates = heard + nn.functional.linear(hidden, lstm["weight_hh_l0"], lstm["bias_hh_l0"])
        admit, keep, candidate, emit = gates.split(self.lstm.hidden_size, dim=1)
        cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
        states = torch.stack([emit.sigmoid() * cell.tanh(), cell])
        return self.classify(states[0, :1]), torch.cat(
            [states[:, 1:], torch.zeros_like(states[:, :1])], dim=1
        )


def _xavier(module: nn.Module) -> None:
    """Caffe's: uniform within the root of 3 over the fan-in."""
    if isinstance(module, nn.Conv1d | nn.Linear) and module.bias is not None:
        nn.init.kaiming_uniform_(module.weight, nonlinearity="linear")
        nn.init.zeros_(module.bias)
