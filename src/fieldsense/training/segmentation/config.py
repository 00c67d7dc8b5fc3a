"""Segmentation's settings, and the thesis's recipe."""

from typing import Annotated, Any, ClassVar

from pydantic import Field, NonNegativeFloat

from fieldsense.training.config import Augmentation, Config, Section, Share

Side = Annotated[int, Field(ge=64, le=4096, multiple_of=32)]

THESIS: dict[str, Any] = {
    "optimizer": "adam",
    "learning_rate": 1e-3,
    "encoder_rate": 1,
    "freeze_early": False,
    "batch_size": 8,
    "rare": 0,
    "weight_decay": 0,
    "schedule": "poly",
    "augmentation": {
        "scale": (0.5, 2),
        "rotation_deg": 13,
        "skew": 0.1,
        "gain": 0,
        "brightness": 40,
        "contrast": 0.5,
        "colour": 0,
        "vignette": 0.5,
        "degrade": 0,
        "mix": 0,
    },
    "loss": {"balance": False, "dice": 0, "full_size": True},
}


class Loss(Section):
    balance: bool = True
    dice: NonNegativeFloat = 0.5
    distil: NonNegativeFloat = 1
    full_size: bool = False


class SegmentationConfig(Config):
    recipes: ClassVar[dict[str, dict[str, Any]]] = {"thesis": THESIS}

    freeze_early: bool = True
    crop: tuple[Side, Side] | None = None
    rare: Share = 0.5
    augmentation: Augmentation = Augmentation()
    loss: Loss = Loss()
