"""A motion network with what comes before and after it, as it is exported."""

import torch.nn.functional as F
from torch import Tensor, nn

from fieldsense.networks.base import crop, enlarge
from fieldsense.networks.motion.base import MotionNetwork
from fieldsense.training.segmentation.graph import enlarged_argmax, normalise


class StreamStep(nn.Module):
    """In the order of `input_names`. It gives `output_names`, and then the memory that starts a stream."""

    def __init__(self, network: MotionNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, frame: Tensor, cues: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        x, previous = normalise(frame), normalise(past[0]) if self.network.pictures_past else None
        motion, semantic, memory = self.network.answers(
            x, cues.permute(0, 3, 1, 2), previous, past[previous is not None :]
        )
        logits, stride = motion[0].logits, motion[0].stride
        odds = logits[:, 1:] - logits[:, :1]
        odds = crop(enlarge(odds, stride // 2), x, 2) if stride > 1 else F.avg_pool2d(odds, 2, ceil_mode=True)
        labels = [
            enlarged_argmax(one.logits, one.stride)[:, : x.shape[2], : x.shape[3]] for one in semantic[:1]
        ]
        # Later stages have had the past fused in, and training never feeds such features back.
        memory = self.network.remember(x) if len(memory) > 1 else memory
        return odds, *labels, *memory, *self.network.remember(x)
