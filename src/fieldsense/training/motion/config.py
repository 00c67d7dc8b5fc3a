"""Motion's settings, and the published recipe."""

from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from fieldsense.sensors.monocular import Pixels
from fieldsense.training.config import Augmentation, Config, Share
from fieldsense.training.segmentation import config as segmentation
from fieldsense.training.segmentation.config import Loss, Side

THESIS: dict[str, Any] = {
    **{
        key: segmentation.THESIS[key]
        for key in ("optimizer", "learning_rate", "encoder_rate", "weight_decay")
    },
    **{key: segmentation.THESIS[key] for key in ("schedule", "batch_size", "loss")},
    "augmentation": segmentation.THESIS["augmentation"]
    | {
        "colour": 0.5,
        "skew": 0,
        "vignette": 0,
        "hue": 0,
        "still": 0,
        "paste": 0,
        "parallax": 0,
        "speed": (1, 1),
        "turn": 0,
        "blind": 0,
        "stretch": 1,
        "largest": 1,
    },
}


class MotionAugmentation(Augmentation):
    """`speed` and `stretch` bound factors. `largest` is a share of a frame, and the rest are of the crops."""

    scale: tuple[PositiveFloat, PositiveFloat] = (0.6, 2.2)
    rotation_deg: float = Field(default=10, ge=0)
    hue: float = Field(default=0.15, ge=0, le=0.5)
    degrade: Literal[0] = 0
    mix: Literal[0] = 0
    still: Share = 0.12
    parallax: Share = 0.6
    paste: Share = 0.6
    speed: tuple[PositiveFloat, PositiveFloat] = (0.08, 2)
    turn: Share = 0.5
    blind: Share = 0.3
    stretch: float = Field(default=1.6, ge=1)
    largest: Share = 0.25


class MotionConfig(Config):
    recipes: ClassVar[dict[str, dict[str, Any]]] = {"thesis": THESIS}

    batch_size: PositiveInt = 8
    check_frames: PositiveInt = 60
    crop: tuple[Side, Side] | None = None
    flow: Literal["dis", "stored"] | Path = Field(default="dis", union_mode="left_to_right")
    flow_pixels: Pixels = "-1..1"
    suppress: bool = True
    movable: tuple[str, ...] = ()
    balance: bool | None = None
    augmentation: MotionAugmentation = MotionAugmentation()
    loss: Loss = Loss()
