"""Segmentation's settings, and the published recipes."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, NonNegativeFloat, field_validator

from fieldsense.errors import InputError
from fieldsense.formats.documents import suggestion, validated
from fieldsense.networks.registry import ARCHITECTURES
from fieldsense.training.config import Augmentation, Config, Section, Share, merged

Side = Annotated[int, Field(ge=64, le=4096, multiple_of=32)]

UPNET: dict[str, Any] = {
    "optimizer": "sgd",
    # The paper's 1e-9 suits a loss summed over pixels, which are 672x320 in our crops. Ours is their mean.
    "learning_rate": 2.15e-4,
    "batch_size": 1,
    "augmentation": {
        "scale": (0.7, 1.4),
        "rotation_deg": 30,
        "brightness": 0,
        "contrast": 0,
        "hue": 0.1,
        "vignette_strength": (0.1, 0.6),
    },
}
THESIS_SIZE = 768, 384
THESIS: dict[str, Any] = {
    "optimizer": "adam",
    "learning_rate": 1e-3,
    "encoder_rate": 1,
    "freeze_early": False,
    "batch_size": 8,
    "rare": 0,
    "match_areas": 0,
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
    "per_model": {"upnet": UPNET, "lfc": UPNET},
}
_WHOLE_RUN = {
    "recipe",
    "network",
    "pretrained",
    "weights",
    "device",
    "precision",
    "cache_gb",
    "check_frames",
    "experts",
    "per_model",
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
    match_areas: Share = 0.6
    augmentation: Augmentation = Augmentation()
    loss: Loss = Loss()
    experts: dict[str, Path] = Field(default_factory=dict)
    per_model: dict[str, dict[str, Any]] = Field(default_factory=dict)

    @classmethod
    def read(cls, source: Path | str | dict[str, Any] | None, recipe: str | None = None) -> Self:
        config = super().read(source, recipe)
        for name in config.per_model:
            config.for_model(name)
        return config

    def for_model(self, name: str) -> Self:
        """The settings of the stages that train this architecture, on its own or as an expert."""
        own = self.per_model.get(name, {})
        if misplaced := sorted(_WHOLE_RUN & own.keys()):
            raise InputError(f"{misplaced[0]} holds for the whole run. Move it out of per_model.{name}.")
        return validated(merged(self.model_dump(), own), type(self), f"The config's per_model.{name}")

    @field_validator("per_model")
    @classmethod
    def _known(cls, settings: dict[str, Any]) -> dict[str, Any]:
        if "stack" in settings:
            raise ValueError("stack trains as its expert does. Name that instead.")
        if unknown := [name for name in settings if name not in ARCHITECTURES]:
            raise ValueError(f"there is no model named {unknown[0]}. {suggestion(unknown[0], ARCHITECTURES)}")
        return settings

    @classmethod
    def _recipe(cls, given: dict[str, Any]) -> dict[str, Any]:
        """What the user sets holds for every model, whatever its paper says."""
        recipe = super()._recipe(given)
        per_model = {name: _without(own, given) for name, own in recipe.get("per_model", {}).items()}
        return recipe | {"per_model": per_model}


def _without(settings: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    sections = [
        key for key in settings if isinstance(settings[key], dict) and isinstance(given.get(key), dict)
    ]
    kept = {key: value for key, value in settings.items() if key not in given}
    return kept | {key: _without(settings[key], given[key]) for key in sections}
