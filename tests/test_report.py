import base64
import io
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image
from rich.console import Console

from fieldsense.cli.evaluation import print_evaluation
from fieldsense.formats.outputs import MARK
from fieldsense.metrics.evaluation import Evaluation
from fieldsense.metrics.segmentation import Scores, confusion
from fieldsense.reports.curves import Curve, draw_curves
from fieldsense.reports.pictures import overlay, paint, show
from fieldsense.reports.segmentation import Example, render_report
from fieldsense.sensors.spec import Sensor

CLASSES = ('"><script>x</script>', "[/red] $a^$ :car:", "forêt 森")
COLORS = ((200, 0, 0), (0, 200, 0), (0, 0, 200))
LABELS = np.array([[0, 0, 1, 255]], np.uint8)
PREDICTED = np.array([[0, 255, 1, 1]], np.uint8)

BARE = Evaluation(
    model="runs/[bold]<i>",
    dataset="forest",
    split="test",
    frames=1,
    engine="openvino",
    synthetic=False,
    classes=CLASSES,
    colors=COLORS,
    scores=Scores(confusion(LABELS, PREDICTED, 3)),
)
FULL = replace(
    BARE,
    synthetic=True,
    subsets={("rgb", "[depth]"): 0.612, ("rgb",): 0.523},
    degradations={("fog", "rgb"): (0.511, 0.422, 0.333)},
    degradation_frames=20,
    degradation_baseline=0.604,
    calibration_error=0.021,
    trimap={1: 0.4, 2: 0.5},
    dropped={"rgb": 17},
    augmentation="flips",
)
FIGURES = ("75.0", "rgb + [depth]", "61.2", "42.2", "60.4", "2.1", "17", "flips", "Synthetic")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.images = [], [], {}
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        if tag == "img":
            kind, content = dict(attrs)["src"].split(",")
            assert kind.startswith("data:image/")
            self.images[dict(attrs)["alt"]] = Image.open(io.BytesIO(base64.b64decode(content)))

    def handle_data(self, data):
        if self.tags and self.tags[-1] != "style":
            self.texts.append(data)


def printed(evaluation):
    console = Console(file=io.StringIO(), width=80)
    print_evaluation(evaluation, console)
    return console.file.getvalue()


@pytest.fixture(scope="module")
def html():
    labels, predicted = (np.kron(each, np.ones((900, 500), np.uint8)) for each in (LABELS, PREDICTED))
    example = Example("Worst", "<i>7", 0.75, {"rgb": paint(labels, COLORS)}, labels, predicted)
    history = [
        {"stage": "$a^$", "step": 1, "loss": 2.0, "lr": 1e-3},
        {"stage": "$a^$", "step": 2, "loss": float("nan"), "lr": 1e-3},
        {"stage": "fusion", "step": 1, "loss": 1.0, "lr": 1e-4, "miou": 0.5},
    ]
    return render_report(FULL, [example], history, {"Encoder": "<i>tiny"})


def test_the_page_is_marked_and_self_contained(html):
    assert f'<meta name="generator" content="{MARK}">'.encode() in html.encode()[:500]
    assert not any(remote in html for remote in ("http:", "https:", "url(", "@import", "<link"))
    assert set(Page(html).images) == {
        "Trimap curve",
        "Training curves",
        "rgb",
        "labels",
        "prediction",
        "errors",
    }


def test_the_page_has_every_figure_and_names_stay_text(html):
    page = Page(html)
    assert not {"script", "i"} & set(page.tags)
    for expected in (
        *FIGURES,
        *CLASSES,
        "<i>7",
        "<i>tiny",
        "unknown",
        f"left out of the means: {CLASSES[2]}",
    ):
        assert expected in " ".join(page.texts)


def test_big_frames_shrink_and_errors_are_mapped(html):
    images = Page(html).images
    assert images["rgb"].size == images["errors"].size == (480, 216)
    right, missed, also_right, unlabelled = np.array(images["errors"])[100, 60::120].tolist()
    assert right == also_right != missed
    assert missed[0] > 200 > missed[1]
    assert unlabelled == [0, 0, 0]
    assert len(images["labels"].getcolors()) == 3


def test_sections_without_data_are_left_out():
    for text in " ".join(Page(render_report(BARE, [], [], {})).texts), printed(BARE):
        assert "75.0" in text
        for word in (
            "Synthetic",
            "Training",
            "subsets",
            "Degradations",
            "dead",
            "Worst",
            "Model",
            "ECE",
            "nan",
        ):
            assert word not in text
    assert draw_curves([{"step": 1, "loss": 1.0}], [Curve("miou", "mIoU")]) is None


def test_a_split_without_labelled_pixels_still_has_a_report():
    evaluation = replace(BARE, scores=Scores(np.zeros((3, 4), int)))
    assert Page(render_report(evaluation, [], [], {})).texts.count("absent") == 3


def test_each_of_150_classes_is_named_in_the_table_and_on_both_axes():
    names = [f"class {index}" for index in range(150)]
    evaluation = replace(BARE, classes=names, colors=COLORS * 50, scores=Scores(np.eye(150, 151, dtype=int)))
    texts = Page(render_report(evaluation, [], [], {})).texts
    assert [text for text in texts if text.startswith("class ")] == names * 3


def test_the_terminal_has_every_figure_and_names_stay_text():
    text = printed(FULL)
    for expected in (*FIGURES, *CLASSES, FULL.model):
        assert expected in text


def test_images_are_shown_over_their_span():
    thermal = Sensor(name="thermal", channels=1, dtype="uint16", span=(1000, 2000))
    picture = show(thermal.reading(np.array([[0, 1200, 3000]], np.uint16)), thermal)
    assert picture.dtype == np.uint8
    assert picture.tolist() == [[[0] * 3, [51] * 3, [255] * 3]]
    rgb = np.arange(255, dtype=np.uint8).reshape(5, 17, 3)
    assert np.array_equal(show(rgb, Sensor(name="rgb")), rgb)


def test_depth_is_coloured_and_only_its_holes_are_black():
    depth = Sensor(name="depth", kind="depth", channels=1)
    hole, near, far = show(depth.reading(np.array([[0, 1.0, 9.0]])), depth)[0]
    assert (hole.max(), near.argmax(), far.argmax()) == (0, 0, 2)
    assert not show(depth.reading(np.zeros((2, 2))), depth).any()
    assert show(depth.reading(np.ones((2, 2))), depth).any(axis=2).all()


def test_unknown_pixels_are_painted_black_and_not_overlaid():
    assert paint(LABELS, COLORS)[0, 2:].tolist() == [[0, 200, 0], [0, 0, 0]]
    for size in (1, 4), (3, 8):
        grey = np.full((*size, 3), 100, np.uint8)
        assert overlay(grey, LABELS, COLORS)[0, 2:].tolist() == [[50, 150, 50], [100, 100, 100]]
