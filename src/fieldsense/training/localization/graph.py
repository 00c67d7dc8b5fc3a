"""A pose regressor with what comes before and after it, as it is exported."""

import torch
from torch import Tensor, nn

from fieldsense.networks.localization.fusion import Past
from fieldsense.networks.localization.vlocnet import VLocNet
from fieldsense.training.segmentation.graph import enlarged_argmax, normalise


class StreamStep(nn.Module):
    """Takes `graph_inputs`, and gives `output_names`. What it remembers is one row of `memory` numbers."""

    def __init__(self, network: VLocNet) -> None:
        super().__init__()
        self.network = network.eval()
        with torch.no_grad():
            kept = network(torch.zeros(1, 3, *network.options["size"][::-1])).memory
        self._shapes = {name: _last(x).shape for name, x in kept.items()}
        self._lengths = [x.numel() for x in kept.values()]
        self.memory = sum(self._lengths)

    def forward(
        self, frame: Tensor, known: Tensor | None = None, past: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        parts = () if past is None else zip(self._shapes.items(), past.split(self._lengths), strict=True)
        memory = {
            name: part.view(shape).permute(0, len(shape) - 1, *range(1, len(shape) - 1))
            for (name, shape), part in parts
        }
        answer = self.network(normalise(frame), Past(memory, known))
        poses = torch.cat([one for one in (answer.pose, answer.motion) if one is not None])
        labels = [enlarged_argmax(one.logits, one.stride) for one in answer.semantic[:1]]
        rows = [_last(answer.memory[name]).flatten() for name in self._shapes]
        return poses, *labels, *([torch.cat(rows)] if rows else [])


def _last(x: Tensor) -> Tensor:
    """With the channels last, as engines hold them."""
    return x.permute(0, *range(2, x.ndim), 1)
