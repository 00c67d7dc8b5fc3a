import json

import pytest
from pydantic import BaseModel, ConfigDict

from fieldsense.errors import InputError
from fieldsense.formats.documents import read_yaml, write_json
from fieldsense.formats.outputs import MARK


class Optimiser(BaseModel):
    model_config = ConfigDict(extra="forbid")
    rate: float


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid")
    optimiser: Optimiser | None = None
    flips: bool = True
    anything: object = None


def read(tmp_path, content):
    (tmp_path / "a.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_yaml(tmp_path / "a.yaml", Settings)


def test_windows_files_and_empty_files(tmp_path):
    assert read(tmp_path, "\ufeffflips: no\r\nanything: #00ff00\r\n") == Settings(
        flips=False, anything="#00ff00"
    )
    assert read(tmp_path, "# nothing\n") == Settings()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[no, on, 010, 1:30, 2024-01-01]", ["no", "on", "010", "1:30", "2024-01-01"]),
        ("{a:\N{NO-BREAK SPACE}1}", {"a": 1}),
        ("[1e-3, .5, -2, true, null]", [0.001, 0.5, -2, True, None]),
        ("{a: [#666633, #003c00], b: #AAAAAA}  # note", {"a": ["#666633", "#003c00"], "b": "#AAAAAA"}),
        ("  #decade is a comment\n  - 1", [1]),
        ("{a: &a {x: 1}, b: {<<: *a, x: 2}}", {"a": {"x": 1}, "b": {"x": 2}}),
    ],
)
def test_values_mean_what_they_seem_to(tmp_path, text, value):
    assert read(tmp_path, f"anything: {text}\n").anything == value


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("flips: true\nflips: false", "line 2: flips is given twice"),
        ("optimiser: {rat: 1}", r"optimiser.rat is not a known key. Did you mean rate\?"),
        ("rate: 1", "Choose from: optimiser, flips"),
        ("optimiser: {}", "optimiser.rate is missing"),
        ("optimiser: {rate: fast}", "optimiser.rate: should be a valid number.*'fast'"),
        ("optimiser:\n\trate: 1", "line 2: YAML takes spaces"),
        ("anything: !!python/name:len", "line 1"),
        ("- a", "key: value"),
        ("anything: é".encode("latin-1"), "UTF-8"),
    ],
)
def test_faults_take_one_line(tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"a\.yaml.*{cause}") as error:
        read(tmp_path, content)
    assert "\n" not in str(error.value)


def test_json_replaces_only_its_own(tmp_path):
    path = tmp_path / "a.json"
    path.write_text("{}")
    with pytest.raises(InputError, match="--force"):
        write_json(path, {"n": 1})
    write_json(path, {"n": 1}, force=True)
    write_json(path, {"n": 2})
    assert list(json.loads(path.read_text()).items()) == [("generator", MARK), ("n", 2)]
