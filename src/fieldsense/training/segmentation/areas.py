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
_ROUNDS, _RATE = 40, 0.3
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
    for _ in range(_ROUNDS if present.any() else 0):
        claimed = (logits + offsets).max(dim=1).indices.bincount(minlength=count)
        offsets += _RATE * ((areas + _CHANCE_PIXELS) / (claimed + _CHANCE_PIXELS)).log()
        offsets = (offsets - offsets[present].median()) * present
    return offsets
