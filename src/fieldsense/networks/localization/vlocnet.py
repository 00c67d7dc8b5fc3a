"""VLocNet and VLocNet++: the global pose, the odometry and the classes, from consecutive frames."""

import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fieldsense.networks.adapnet_pp import DEFAULT_ENCODER
from fieldsense.networks.base import SIZE_MULTIPLE, Supervised, one_of
from fieldsense.networks.localization.fusion import Past, WeightedFusion
from fieldsense.networks.localization.poses import PoseHead, normalised
from fieldsense.networks.localization.semantics import LOCATED, Seen, SemanticStream
from fieldsense.networks.localization.streams import BLOCKS, Stream

TASKS = "pose", "odometry", "semantics"
PLUS_PLUS: dict[str, Any] = {"previous_pose": None, "previous_features": True, "semantic": "adapnet++"}


class Answer(NamedTuple):
    """Poses are (N, 7), as `PoseHead` gives them. What a network lacks is None, or empty."""

    pose: Tensor | None
    motion: Tensor | None
    """`previous_from_current`."""
    semantic: list[Supervised]
    depth_m: Tensor | None
    """The estimate that the warp used."""
    features: Tensor | None
    """Those that end the pose stream's Res4."""
    memory: dict[str, Tensor]
    """For the next frame's `Past`."""


class Odometry(nn.Module):
    """The previous frame's own stream, the current frame's past the `shared` block, and Res5 over both."""

    def __init__(self, stream: Stream, shared: str, head: PoseHead) -> None:
        super().__init__()
        self.encoder = nn.ModuleDict(self._copies(stream, shared))
        self.head, self._shared = head, shared

    def forward(self, x: Tensor, shared: Tensor, past: Past) -> Tensor:
        previous = past.swap_near("odometry", self.encoder["previous"](x))
        return self.head(self.encoder["joint"](torch.cat([self.encoder["current"](shared), previous], dim=1)))

    def start_as(self, stream: Stream) -> None:
        """Take the weights of a pose stream, which may since have learnt the place."""
        own = self.encoder.state_dict()
        given = nn.ModuleDict(self._copies(stream, self._shared)).state_dict()
        self.encoder.load_state_dict({k: x if x.shape == own[k].shape else own[k] for k, x in given.items()})

    @staticmethod
    def _copies(stream: Stream, shared: str) -> dict[str, Stream]:
        joint = stream.part("res4").twin()
        joint.widen("res5a", stream.width("res4"), -1)  # so Res5 starts by reading what changed
        previous, current = stream.part(through="res4"), stream.part(shared, "res4")
        return {"previous": previous.twin(), "current": current.twin(), "joint": joint}


class VLocNet(nn.Module):
    """By default VLocNet, and with `PLUS_PLUS` VLocNet++. Places are blocks ("res4") or units ("res4c").

    Args:
        classes: With none, the semantic stream is left out.
        size: The frames' (width, height), in multiples of 32.
        encoder: A timm ResNet. "resnetv2_50" is VLocNet++'s published pre-activation one.
        tasks: Any of `TASKS`. One alone gives a single-task model.
        elu_from: The first block with ELU in place of ReLU, if any.
        shared: The last block that the pose stream and the current frame's odometry stream share.
        previous_pose: The block that also reads the previous predicted pose, if any.
        previous_features: Whether the previous frame's Res5a is fused into the current one's.
        semantic: "adapnet" or "adapnet++", built with `semantic_options`.
        warp: Where the semantic stream takes in the previous frame's warped features.
        fusion: How classes reach the pose: "weighted", a baseline ("input", "concat", "shared"), or None.
        fuse_at: The unit of Res4 at which they do. By default Res4c, or the last of a shorter block.
    """

    intrinsics: Tensor

    def __init__(
        self,
        classes: int = 0,
        size: Sequence[int] = (224, 224),
        encoder: str = DEFAULT_ENCODER,
        pretrained: bool | Path = False,
        *,
        tasks: Sequence[str] = TASKS,
        elu_from: str | None = "res1",
        shared: str = "res3",
        previous_pose: str | None = "res5",
        previous_features: bool = False,
        semantic: str | None = None,
        semantic_options: Mapping[str, Any] | None = None,
        warp: Sequence[str] = ("res4", "res5"),
        fusion: str | None = "weighted",
        fuse_at: str | None = None,
        hidden: int = 1024,
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        _check("tasks", tasks, TASKS)
        _check("elu_from", [elu_from], (*BLOCKS, None))
        _check("shared", [shared], BLOCKS[1:4])
        _check("previous_pose", [previous_pose], (*BLOCKS[2:], None))
        _check("fusion", [fusion], ("weighted", "input", "concat", "shared", None))
        self.tasks = [
            task for task in TASKS if task in tasks and (task != "semantics" or (classes and semantic))
        ]
        if not {"pose", "odometry"} & {*self.tasks}:
            raise ValueError("tasks needs pose or odometry; for classes alone, train a segmentation model")
        if any(side % SIZE_MULTIPLE for side in size):
            raise ValueError(f"size is in multiples of {SIZE_MULTIPLE}, not {size}")
        self.options: dict[str, Any] = {"size": list(size), "encoder": encoder, "tasks": self.tasks}
        self.options |= {"elu_from": elu_from, "shared": shared, "hidden": hidden, "semantic": semantic}
        self.options |= {"previous_pose": previous_pose, "previous_features": previous_features}
        self.options |= {"warp": list(warp), "fusion": fusion, "fuse_at": fuse_at, "dropout": dropout}
        self.register_buffer("intrinsics", torch.tensor([2.0, 2.0 * size[0] / size[1], 0, 0]))

        stream, poses = Stream.resnet(encoder, pretrained, elu_from), "pose" in self.tasks

        def head() -> PoseHead:
            return PoseHead(stream.width("res5"), hidden, dropout, elu_from is not None)

        self.odometry = Odometry(stream, shared, head()) if "odometry" in self.tasks else None
        self.encoder = stream if poses else stream.part(through=shared)
        self.head = head() if poses else None
        self.temporal = WeightedFusion(stream.width("res5a")) if poses and previous_features else None
        self.prior, self._prior_at = None, f"{previous_pose}a"
        if poses and previous_pose:
            level = BLOCKS.index(previous_pose)
            shape = stream.width(BLOCKS[level - 1]), size[1] >> level, size[0] >> level
            self.prior = nn.Sequential(nn.Linear(7, math.prod(shape)), nn.Unflatten(-1, shape))
            stream.widen(self._prior_at, shape[0])

        self._shared, self._fusion = shared, fusion if poses and "semantics" in self.tasks else None
        self._fuse_at = fuse_at or list(stream.part("res3", "res4c"))[-1]
        self.semantic: SemanticStream | None = None
        self.fuse: WeightedFusion | None = None
        if semantic and "semantics" in self.tasks:
            # The classes cannot wait for features that wait for them.
            warp = warp if self.odometry and self._fusion != "input" else ()
            located = self._fusion == "weighted" and self._fuse_at > LOCATED
            self.semantic = SemanticStream(
                semantic, classes, encoder, pretrained, semantic_options or {}, warp, located
            )
            own = self.semantic.network.options
            self.options["semantic_options"] = {key: own[key] for key in own if key != "encoder"}
            self._join(stream, self.semantic)

    def _join(self, stream: Stream, semantic: SemanticStream) -> None:
        _check("fuse_at", [self._fuse_at], list(stream.part("res3", "res4")))
        if semantic.temporal and self._shared == "res4" and self._fusion in ("weighted", "concat"):
            raise ValueError("with shared: res4 the odometry waits for the classes, so warp must be []")
        if self._fusion == "input":
            stream.widen("res1", 1)
        elif self._fusion == "shared":
            semantic.share(self._fuse_at, stream[self._fuse_at])
        elif self._fusion:
            self.fuse = WeightedFusion(stream.width("res4"), weighted=self._fusion == "weighted")

    def forward(self, x: Tensor, past: Past | None = None, tasks: Collection[str] = TASKS) -> Answer:
        """For normalised (N, 3, H, W) frames. Streams that are not among `tasks` give zeros to the others."""
        past, tasks = past or Past(), {*tasks} & {*self.tasks}
        semantic = self.semantic if "semantics" in tasks else None
        z, pose, motion, seen, location, features = x, None, None, None, None, None

        def see() -> Seen | None:
            return semantic(x, past, self.intrinsics, motion, location) if semantic else None

        if self._fusion == "input":
            seen = see()
            z = torch.cat([x, _as_channel(seen.supervised[0].logits) if seen else 0 * x[:, :1]], dim=1)
        last = "res5" if "pose" in tasks else self._shared if "odometry" in tasks else "res0"
        shared = self.encoder.last(self._shared)
        for name, unit in self.encoder.part(through=last).items():
            if name == "res5a":
                features = z
            if self.prior and name == self._prior_at:
                before = past.swap("pose", torch.zeros(len(x), 7, device=x.device))
                z = torch.cat([z, self.prior(before[:, None])[:, 0].to(z.dtype)], dim=1)
            z = unit(z)
            if name == LOCATED:
                location = z
            if self.fuse and name == self._fuse_at:
                seen = see()
                z = self.fuse(z, seen.features if seen else torch.zeros_like(z))
            if self.temporal and name == "res5a":
                z = self.temporal(z, past.swap("res5a", z))
            if self.odometry and "odometry" in tasks and unit is shared:
                motion = self.odometry(x, z, past)
        if self.head and "pose" in tasks:
            pose = self.head(z)
            if self.prior:
                past.kept["pose"] = self.head.standard(normalised(pose))
        classes, _, depth_m = seen or see() or ([], None, None)
        return Answer(pose, motion, classes, depth_m, features, past.kept)


def _as_channel(logits: Tensor) -> Tensor:
    return logits.argmax(1, keepdim=True) / logits.shape[1]


def _check(option: str, given: Sequence[Any], choices: Sequence[Any]) -> None:
    for one in given:
        one_of(dict.fromkeys(str(choice or "null") for choice in choices), str(one or "null"), option)
