"""timm's encoders by name, with their ImageNet weights or a message that says how to get them."""

import difflib
import logging
from pathlib import Path
from typing import Any

import timm
from safetensors import SafetensorError, safe_open
from torch import nn

from fieldsense.errors import InputError


class UnsuitableEncoderError(InputError):
    """The encoder exists, but cannot be built in the way that the network needs."""


def create_encoder(name: str, pretrained: bool | Path, **timm_kwargs: Any) -> nn.Module:
    """Build the timm model `name`, passing on options such as `features_only=True`.

    `pretrained` is True for ImageNet weights from the Hugging Face hub or its cache, the path of a
    safetensors file in timm's layout or of a folder with `NAME.safetensors`, or False for random
    weights.
    """
    _check_name(name)
    if pretrained is False:
        return _untrained(name, **timm_kwargs)
    file = None if pretrained is True else Path(pretrained)
    if file:
        file = file / f"{name}.safetensors" if file.is_dir() else file
        _check_file(name, file)
    overlay = {"file": str(file), "custom_load": False} if file else None

    log = logging.getLogger("timm.models._builder")
    log.addFilter(_is_news)
    try:
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, **timm_kwargs)
    except Exception as error:  # The hub's client, its transport and timm each raise their own types.
        _untrained(name, **timm_kwargs)  # Raises if the options were at fault and not the weights.
        if file:
            raise _wrong_file(name, file, "timm could not load it") from error
        raise InputError(
            f"The ImageNet weights of '{name}' could not be had from the Hugging Face hub or its cache "
            f"({type(error).__name__}).\n"
            "Connect once or copy ~/.cache/huggingface from a machine that has them; or, in the config "
            "file, set `weights: FILE.safetensors`, or `pretrained: false` to start from random weights."
        ) from error
    finally:
        log.removeFilter(_is_news)


def _is_news(record: logging.LogRecord) -> bool:
    """timm warns of the classifier's weights going unused, which for an encoder they always do."""
    return not record.getMessage().startswith("Unexpected keys")


def _untrained(name: str, **timm_kwargs: Any) -> nn.Module:
    try:
        return timm.create_model(name, pretrained=False, **timm_kwargs)
    except (AssertionError, IndexError, RuntimeError, TypeError, ValueError) as error:
        raise UnsuitableEncoderError(
            f"The encoder '{name}' cannot be built with {timm_kwargs}: {error!r}.\n"
            "Choose a convolutional encoder, such as 'resnet18.a1_in1k'."
        ) from error


def _check_name(name: str) -> None:
    known = {*timm.list_models(), *timm.list_models(include_tags=True)}
    if name not in known:
        close = difflib.get_close_matches(name, known)
        hint = f"Did you mean {' or '.join(close)}?" if close else "timm.list_models() gives the names."
        raise InputError(f"timm has no encoder named '{name}'. {hint}")


def _check_file(name: str, path: Path) -> None:
    """Refuse a file that leaves weights unset: timm would keep them random in silence."""
    if not path.is_file():
        raise _wrong_file(name, path, "there is no such file")
    if path.suffix != ".safetensors":
        raise _wrong_file(name, path, "its name does not end in .safetensors")
    try:
        with safe_open(path, framework="pt") as file:
            keys = file.keys()
            shapes = {key: tuple(file.get_slice(key).get_shape()) for key in keys}
    except (OSError, SafetensorError) as error:
        raise _wrong_file(name, path, "it cannot be read as safetensors") from error
    for key, parameter in _untrained(name, num_classes=0).named_parameters():
        if shapes.get(key) != parameter.shape:
            raise _wrong_file(name, path, f"it has no '{key}' of shape {tuple(parameter.shape)}")


def _wrong_file(name: str, path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} cannot give the weights of '{name}': {cause}.\n"
        "Set `weights` to its model.safetensors from huggingface.co/timm, or to a folder that has "
        "NAME.safetensors for each encoder."
    )
