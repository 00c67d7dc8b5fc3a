import pytest

from fieldsense.datasets.description import load_description
from fieldsense.errors import InputError

CAMERA = "{fx: 5, fy: 5, cx: 3, cy: 2}"


def load(tmp_path, text):
    (tmp_path / "dataset.yaml").write_text(f"task: segmentation\n{text}\n")
    return load_description(tmp_path)


def test_a_full_description(tmp_path):
    description = load(
        tmp_path,
        "classes: {trail: #aaaaaa, bush: ['#666633', '#003c00']}\nignore: 255\nsynthetic: true\n"
        f"colors: {{bush: [0, 255, 0]}}\ncamera: {CAMERA}\nsensors:\n  tof: {{scale: 1e-3}}\n  nir:",
    )
    assert description.classes == {"trail": ((170, 170, 170),), "bush": ((102, 102, 51), (0, 60, 0))}
    assert description.ignored == ((255, 255, 255),)
    assert (description.root, description.camera.fx, description.synthetic) == (tmp_path, 5, True)
    assert [description.is_depth(name) for name in ("tof", "depth", "nir")] == [True, True, False]


def test_any_word_can_name_a_class(tmp_path):
    assert list(load(tmp_path, "classes: [no, on, 1, true, 007]").classes) == ["no", "on", "1", "true", "007"]
    assert load(tmp_path, "classes: {no: 4, 1: [5, 6]}").classes == {"no": (4,), "1": (5, 6)}


def test_the_default_ignore_gives_way_to_a_class(tmp_path):
    assert load(tmp_path, "classes: [a, b]").ignored == (255,)
    assert load(tmp_path, "classes: {a: 0, b: 255}").ignored == ()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("clases: [a]", "Did you mean classes"),
        ("classes: a, b", "list in brackets"),
        ("classes: [a, b, a]", "a is listed twice"),
        ("classes: {a: 1, b: [1, 2]}", "1 is both a and b"),
        ("classes: [a, b]\nignore: 0", "0 is both a and `ignore`"),
        ("classes: {a: 1, b: '#00ff00'}", "mixes ids with colours"),
        ("classes: {a: green}", "classes.a: expected an id"),
        ("classes: {a: }", "a has no value"),
        (f"classes: {list(range(256))}", "at most 255"),
        ("classes: [tree]\ncolors: {tre: '#00ff00'}", "Did you mean tree"),
        ("sensors: {depth: {scal: 1}}", "Did you mean scale"),
        ("sensors: {depth: {scale: 0}}", "greater than 0"),
        ("sensors: {depth: 0.001}", "sensors.depth should be of the form"),
        ("sensors: {nir: {kind: image, scale: 2}}", "only depth has a scale"),
        (f"sensors: {{depth: {{camera: {CAMERA}}}}}", "main one is needed"),
    ],
)
def test_faults_name_their_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"dataset\.yaml: .*{cause}"):
        load(tmp_path, text)


def test_the_wrong_folder_is_explained(tmp_path):
    (tmp_path / "train").mkdir()
    with pytest.raises(InputError, match=r"has no dataset\.yaml"):
        load_description(tmp_path)
    load(tmp_path, "")
    with pytest.raises(InputError, match="part of a data set"):
        load_description(tmp_path / "train")
