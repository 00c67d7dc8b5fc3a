"""The settings of the published localisation models, and the published recipe."""

from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from fieldsense.training.config import Augmentation, Config, Section, Share
from fieldsense.training.segmentation.config import Loss, Side

TaskName = Literal["pose", "odometry", "semantics"]
StageName = Literal[TaskName, "joint"]

THESIS: dict[str, Any] = {
    "optimizer": "adam",
    "learning_rate": 1e-3,
    "encoder_rate": 1,
    "weight_decay": 0,
    "schedule": "poly",
    "batch_size": 32,
    "crop": (224, 224),
    "frozen": None,
    "stages": dict.fromkeys(("pose", "odometry", "semantics", "joint"), 120_000),
    "coordinates": 0,
    "augmentation": dict.fromkeys(
        ("shift", "turn_deg", "hide", "gain", "brightness", "contrast", "colour"), 0
    ),
    "semantic_loss": {"balance": False, "dice": 0, "full_size": True},
}


class Views(Section):
    """`shift` is a share of a frame's median depth. It and `turn_deg` are deviations along each axis."""

    shift: NonNegativeFloat = 0.1
    turn_deg: NonNegativeFloat = 6
    wobble: NonNegativeFloat = 0.2
    first: Share = 0.1
    carried: Share = 0.3
    hide: Share = 0.2
    gain: Share = 0.25
    brightness: NonNegativeFloat = 10
    contrast: Share = 0.2
    colour: Share = 0.2

    @property
    def light(self) -> Augmentation:
        return Augmentation(
            vignette=0, **self.model_dump(include={"gain", "brightness", "contrast", "colour"})
        )


class RegressionConfig(Config):
    recipes: ClassVar[dict[str, dict[str, Any]]] = {"thesis": THESIS}

    optimizer: Literal["muon", "adam", "sgd"] = "adam"
    learning_rate: PositiveFloat = 1e-3
    encoder_rate: PositiveFloat = 1
    batch_size: PositiveInt = 16
    check_frames: PositiveInt = 60
    crop: tuple[Side, Side] | None = None
    frozen: Literal["res1", "res2", "res3"] | None = "res2"
    stages: dict[StageName, NonNegativeFloat] = Field(
        default={"pose": 70, "odometry": 25, "semantics": 30, "joint": 5}
    )
    single_task: dict[TaskName, Path] = Field(default_factory=dict)
    optimization: Literal["joint", "alternating"] = "joint"
    joint_rate: PositiveFloat = 0.1
    consistency: bool = True
    beta: PositiveFloat | None = None
    coordinates: NonNegativeFloat = 1
    augmentation: Views = Views()
    semantic_loss: Loss = Loss()

    @classmethod
    def _recipe(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Stages that the user names replace the recipe's, since an unnamed one is left out."""
        return {
            key: one for key, one in super()._recipe(given).items() if key != "stages" or key not in given
        }
