"""Undoing the favour that training shows rare classes.

Class weights and aimed crops teach a network rare classes, and also to see them where they are not. Each
class's bias is moved so that, on whole training frames, it claims nearer to the area that it has.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fieldsense.datasets.probing import spread
from fieldsense.formats.masks import UNKNOWN
from fieldsense.networks.fast import Fast
from fieldsense.training.segmentation.batches import Frames
from fieldsense.training.segmentation.graph import normalise

_FRAMES, _SCORES_A_FRAME = 96, 50_000
_ROUNDS, _RATE = 40, 0.2
_CHANCE_PIXELS = 10
"""Added to both areas, so that a class that was hardly sampled is hardly moved."""


@torch.no_grad()
def match_areas(network: Fast, frames: Frames, strength: float) -> None:
    """`strength` is the share of the way to go. The whole way would fit the frames that were learnt."""
    decoders, stride = network.eval().decoders, network.stride
    scores: list[list[Tensor]] = [[] for _ in decoders]
    truths, rng = [], np.random.default_rng(0)
    for index in spread(range(len(frames)), _FRAMES):
        outputs = network.answers([normalise(torch.tensor(one[None])) for one in frames.encoded(index)])
        labels = frames[index].labels[stride // 2 :: stride, stride // 2 :: stride]
        chosen = rng.random(labels.shape) < _SCORES_A_FRAME / (labels.size * outputs[0][0].shape[1])
        rows, columns = np.nonzero(chosen & (labels != UNKNOWN))
        truths.append(torch.tensor(labels[rows, columns]))
        for found, (logits, _) in zip(scores, outputs, strict=True):
            found.append(logits[0][:, rows, columns].float())
    for decoder, found in zip(decoders, scores, strict=True):
        decoder.classify.get_parameter("bias").add_(area_offsets(found, truths), alpha=strength)


def area_offsets(scores: Sequence[Tensor], labels: Sequence[Tensor]) -> Tensor:
    """What to add to (C, N) scores so that each class wins as many pixels as it has. 0 if it has none."""
    logits = torch.cat(list(scores), dim=1).T.contiguous()
    count = logits.shape[1]
    areas, offsets = torch.cat(list(labels)).bincount(minlength=count), torch.zeros(count)
    present = areas > 0
    if not present.any():
        return offsets
    # Steps follow the scores' own spread, and halve when a class overshoots. Fixed ones would swing for ever.
    steps, last = torch.full((count,), _RATE * float(logits.std(dim=1).mean())), torch.zeros(count)
    for _ in range(_ROUNDS):
        claimed = (logits + offsets).max(dim=1).indices.bincount(minlength=count)
        lack = ((areas + _CHANCE_PIXELS) / (claimed + _CHANCE_PIXELS)).log().clamp(-1, 1)
        steps, last = torch.where(lack * last < 0, steps / 2, steps * 1.1), lack
        offsets += steps * lack
        offsets = (offsets - offsets[present].median()) * present
    return offsets
