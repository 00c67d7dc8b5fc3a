"""What every motion network does."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor, nn

from fieldsense.networks.base import Supervised, crop, enlarge


class Answers(NamedTuple):
    """Each list has its main output first. Motion's classes are static and moving."""

    motion: list[Supervised]
    semantic: list[Supervised]
    memory: Sequence[Tensor] = ()


class MotionNetwork(nn.Module):
    """Reads a normalised (N, 3, H, W) frame and its (N, C, H / 2, W / 2) cues: see `sensors.motion.cues`.

    `semantic` is a whole segmentation network, if there are classes. `sees` is whether the frame counts.
    """

    semantic: Any
    options: dict[str, Any]
    sees = True
    memories = 0
    """How many tensors `remember` gives."""
    pictures_past = False
    """Whether the previous frame itself is read, and not only its features."""

    @property
    def stream(self) -> Any:
        """What encodes the frame."""
        return self.semantic.streams[0] if self.semantic else self.appearance

    def answers(
        self, x: Tensor, cues: Tensor, previous: Tensor | None = None, past: Sequence[Tensor] = ()
    ) -> Answers:
        """`past` is what `remember` makes of the `previous` frame."""
        raise NotImplementedError

    def remember(self, x: Tensor) -> Sequence[Tensor]:
        return ()

    def forward(
        self, x: Tensor, cues: Tensor, previous: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """(N, 2, H, W) logits of motion, and (N, classes, H, W) if there are classes."""
        previous = x if previous is None else previous
        motion, semantic, _ = self.answers(x, cues, previous, self.remember(previous))
        full = [crop(enlarge(main.logits, main.stride), x) for main in (*motion[:1], *semantic[:1])]
        return full[0], full[1] if semantic else None


def length(vectors: Tensor) -> Tensor:
    """(N, 2, H, W) to (N, 1, H, W)."""
    return (vectors[:, :1].square() + vectors[:, 1:].square() + 1e-6).sqrt()
