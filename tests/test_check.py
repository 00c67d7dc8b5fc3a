import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from rich.console import Console
from tiny import make_dataset, real_data, save

from fieldsense.cli.check import print_audit
from fieldsense.datasets.duplicates import duplicates, fingerprint
from fieldsense.errors import InputError
from fieldsense.formats.images import read_image
from fieldsense.sensors.spec import Sensor
from fieldsense.workflows.check import check


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return make_dataset(tmp_path / "yard", frames={"train": 8, "test": 3}, size=(128, 96))


def prints(images):
    return [fingerprint(image, Sensor(name="rgb")) for image in images]


def test_a_sound_data_set(root):
    audit = check(root)
    assert (audit.errors, audit.warnings, audit.sheet) == ([], [], Path("yard-check.png"))
    train = audit.splits["train"]
    assert (train.frames, train.class_frames, train.sizes) == (8, (8, 8, 8), {(128, 96): 8})
    assert sum(train.class_pixels) + train.ignored_pixels == 8 * 128 * 96
    tiles = read_image(audit.sheet)[100:]
    assert all((tiles == color).all(axis=2).sum() > 1000 for color in audit.colors)


def test_all_faults_are_collected(root):
    (root / "train/rgb/0000.png").write_bytes(b"")
    (root / "train/depth/0000.png").write_bytes(b"")
    (root / "train/labels/0001.png").unlink()
    (root / "train/depth/0002.png").unlink()
    save(root / "train/labels/0003.png", np.full((96, 128), 7, np.uint8))
    save(root / "train/labels/0004.png", np.full((96, 128), 9, np.uint8))
    save(root / "train/labels/0005.png", np.zeros((96, 96), np.uint8))
    save(root / "test/rgb/0008.jpg", np.zeros((96, 128), np.uint8))
    shutil.copytree(root / "test", root / "valid")
    audit = check(root)
    train = audit.splits["train"]
    assert (train.unlabelled, train.unpaired) == (("0001",), {"0002": ("depth",)})
    assert (len(train.corrupt), train.unknown_values) == (2, (7, 9))
    causes = ["is damaged", "is damaged", "is 96x96", "and 1 more hold", "both frame 0008"]
    assert all(cause in error for cause, error in zip(causes, audit.errors, strict=True))
    assert "valid is not read" in audit.warnings[0]
    assert audit.sheet.exists()


def test_absent_classes_and_wrong_units(root):
    yaml = root / "dataset.yaml"
    yaml.write_text(yaml.read_text().replace("box]", "box, pond]").replace("0.001", "1"))
    audit = check(root)
    assert audit.splits["train"].absent_classes == ("pond",)
    assert "train has no pixel of pond, which the model cannot learn." in audit.warnings
    assert "scale: 0.001" in audit.errors[0]


def test_copies_are_found_even_when_saved_again(root):
    shutil.copy(root / "train/rgb/0002.png", root / "test/rgb/0008.png")
    (root / "test/rgb/0010.png").unlink()
    save(root / "test/rgb/0010.jpg", read_image(root / "train/rgb/0005.png"), quality=70)
    audit = check(root)
    assert [(a.name, b.name) for a, b in audit.duplicates] == [("0002", "0008"), ("0005", "0010")]
    assert "test repeats 2 frames of train" in audit.warnings[0]


@pytest.mark.parametrize("speed", [0, 1])
def test_neighbouring_video_frames_are_not_copies(speed):
    rng = np.random.default_rng(0)
    scene = cv2.resize(rng.uniform(20, 230, (6, 8, 3)), (340, 240))
    video = prints(scene[:, i * speed :][:, :320] + rng.normal(0, 2, (240, 320, 3)) for i in range(12))
    assert duplicates(video[:6], video[6:]) == duplicates(video[::2], video[1::2]) == []
    assert duplicates(video, video[3:4]) == [(3, 0)]


def test_the_sheet_harms_nothing(root, monkeypatch):
    Path("yard-check.png").write_text("mine")
    with pytest.raises(InputError, match="--force"):
        check(root)
    with pytest.raises(InputError, match="among the data set's frames"):
        check(root, root / "train/labels/0000.png", force=True)
    check(root, force=True)
    monkeypatch.chdir(root / "train/rgb")
    assert check(root).sheet == root.parent / "yard-check.png"


def test_names_are_not_markup(root):
    (root / "dataset.yaml").write_text(
        "task: segmentation\nclasses: ['[/sky]', '[red]', ':smile:', '[/pond]']\nexclude: depth"
    )
    console = Console(record=True, width=100)
    print_audit(check(root), console)
    text = console.export_text()
    assert all(part in text for part in ("[/sky]", "[red]", ":smile:", "of [/pond]", "0 errors, 2 warnings."))


def test_a_real_data_set_is_sound(tmp_path):
    audit = check(real_data("mfnet"), tmp_path / "sheet.png")
    assert (audit.errors, audit.duplicates) == ([], [])
    assert audit.splits["train"].class_frames[audit.classes.index("guardrail")] == 2


def test_real_video_has_no_copies_until_frames_are_saved_again(tmp_path):
    images = [read_image(path) for path in sorted(real_data("camvid/val/rgb").iterdir())[:40]]
    assert duplicates(prints(images[::2]), prints(images[1::2])) == []
    again = [read_image(save(tmp_path / "a.jpg", image, quality=50)) for image in images[::8]]
    assert duplicates(prints(images), prints(again)) == [(8 * i, i) for i in range(5)]
