"""The YAML that people write, and the JSON that we do."""

import difflib
import json
import re
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from fieldsense.errors import InputError
from fieldsense.formats.outputs import MARK, claim, write_atomically

Model = TypeVar("Model", bound=BaseModel)

# YAML would take this for a comment, and the value for missing.
_BARE_COLOR = re.compile(r"([:\[,-][ \t]*)(#[0-9a-fA-F]{6})(?=[ \t]*(?:[,\]}#]|$))", re.MULTILINE)


class _Loader(yaml.SafeLoader):
    """Without the surprises of YAML 1.1: `no` and `on` are words, `010` is not 8, and `1e-3` is a number."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": r"|~|null",
    "bool": r"true|false",
    "int": r"0|-?[1-9][0-9]*",
    "float": r"-?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not in UTF-8. Save it as plain UTF-8 text.") from error


def read_yaml(path: Path, model: type[Model]) -> Model:
    """Read and validate a file. Any fault is an InputError of one line."""
    return validated(read_mapping(path), model, str(path))


def read_mapping(path: Path) -> dict[str, Any]:
    """A YAML file's keys and values, not yet validated."""
    text = read_text(path).replace("\N{NO-BREAK SPACE}", " ")  # pasted from the web
    try:
        document = yaml.load(_BARE_COLOR.sub(r'\1"\2"', text), _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = "YAML takes spaces, not tabs" if r"'\t'" in str(error.problem) else error.problem
        raise InputError(f"{path}, line {line}: {problem}.") from error
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise InputError(f"{path} is not YAML in UTF-8. Save it as plain UTF-8 text.") from error
    if not isinstance(document, dict | None):
        raise InputError(f"{path} should hold lines of the form `key: value`.")
    return document or {}


def validated(document: Mapping[str, Any], model: type[Model], source: str) -> Model:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        raise InputError(f"{source}: {_first_fault(error, model)}") from error


def read_json(path: Path, model: type[Model]) -> Model:
    """Read and validate what `write_json` wrote."""
    try:
        document = {key: value for key, value in json.loads(read_text(path)).items() if key != "generator"}
    except (json.JSONDecodeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or not a result of fieldsense. Make it again.") from error
    return validated(document, model, str(path))


def write_json(path: Path, document: Mapping[str, Any], force: bool = False) -> None:
    """Write a result, unless that would replace a file that is not one."""
    claim(path, force)
    text = json.dumps({"generator": MARK, **document}, indent=2, ensure_ascii=False, allow_nan=False)
    write_atomically(path, f"{text}\n".encode())


def write_yaml(path: Path, document: Mapping[str, Any], title: str) -> None:
    text = yaml.safe_dump(dict(document), sort_keys=False, default_flow_style=None, allow_unicode=True)
    write_atomically(path, f"# {title}, {MARK}\n{text}".encode())


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to a misspelt word, or else all of them."""
    names = list(choices)
    close = difflib.get_close_matches(word.lower(), names, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(names)}."


def _first_fault(error: ValidationError, model: type[BaseModel]) -> str:
    # A misspelt key is also a missing one; the spelling is the cause.
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    where = ".".join(map(str, fault["loc"]))
    match fault["type"]:
        case "extra_forbidden":
            *parents, key = fault["loc"]
            return f"{where} is not a known key. {suggestion(str(key), _keys_at(parents, model))}"
        case "missing":
            return f"{where} is missing. Add it."
        case "value_error":
            message = fault["msg"].removeprefix("Value error, ")
            return f"{where}: {message}" if where else message
        case "model_type" | "dict_type":
            return f"{where} should be of the form {{key: value}}."
    given = f", not {fault['input']!r:.60}" if isinstance(fault["input"], str | int | float) else ""
    return f"{where}: {fault['msg'].replace('Input should', 'should')}{given}."


def _keys_at(location: Iterable[str | int], model: type[BaseModel]) -> list[str]:
    for step in location:
        if field := model.model_fields.get(str(step)):
            model = _model_in(field.annotation) or model
    return [field.alias or name for name, field in model.model_fields.items()]


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if hasattr(annotation, "model_fields"):
        return annotation
    return next(filter(None, map(_model_in, getattr(annotation, "__args__", ()))), None)
