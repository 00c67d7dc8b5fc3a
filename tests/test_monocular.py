"""On stand-in graphs, whose depth is the red channel."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnx.parser
import pytest

from fieldsense.errors import InputError
from fieldsense.sensors.monocular import DepthModel

_RED = "f = Cast <to = 1> (image)  i = Constant <value_int = 0> ()  depth = Gather <axis = {axis}> (f, i)"


@pytest.fixture
def stand_in(tmp_path):
    def write(inputs="float[1, 3, h, w] image", body=None, outputs="float[] depth", axis=1):
        text = f"g ({inputs}) => ({outputs}) {{ {body or _RED.format(axis=axis)} }}"
        onnx.save(
            onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {text}'), tmp_path / "d.onnx"
        )
        return tmp_path / "d.onnx"

    return write


def ramp(top=200, bottom=20):
    image = np.full((46, 61, 3), 77, np.uint8)
    image[..., 0] = np.linspace(top, bottom, 46).round()[:, None]
    return image


@pytest.mark.parametrize(
    ("inputs", "axis"),
    [
        ("float[1, 3, 32, 48]", 1),
        ("float[n, 3, h, w]", 1),
        ("float[n, c, h, w]", 1),
        ("float[1, 3, 64, w]", 1),
        ("float16[1, 40, 40, 3]", 3),
        ("uint8[1, h, w, 3]", 3),
    ],
)
def test_metres_come_back_at_the_frames_size_from_any_thread(stand_in, inputs, axis):
    model = DepthModel(stand_in(f"{inputs} image", axis=axis), "metres", pixels="0..255")
    images = [ramp(), ramp(90, 60)[:, :20], ramp()[..., :1]]
    with ThreadPoolExecutor(3) as pool:
        for image, depth in zip(images, pool.map(model, images), strict=True):
            assert (depth.shape, depth.dtype) == ((*image.shape[:2], 1), np.float32)
            assert np.abs(depth - image[..., :1]).max() < 3
    assert model.metric


@pytest.mark.parametrize(
    ("pixels", "red"), [("imagenet", (0.8 - 0.485) / 0.229), ("0..1", 0.8), ("-1..1", 0.6)]
)
def test_pixels_are_scaled_as_stated(stand_in, pixels, red):
    assert DepthModel(stand_in(), "metres", pixels)(ramp(204, 204)) == pytest.approx(red, rel=1e-5)


def test_impossible_distances_are_holes_and_blend_into_nothing(stand_in):
    image = ramp(255, 255)
    image[:20] = 0
    depth = DepthModel(stand_in("float[1, 3, 23, 30] image"), "metres", "-1..1")(image)
    assert not depth[:20].any()
    assert np.unique(depth.round(4)).tolist() == [0, 1]


def test_relative_output_loses_its_arbitrary_scale_and_is_not_called_metric(stand_in):
    model = DepthModel(stand_in(), "relative-inverse")
    assert not model.metric
    for image in ramp(20, 200), ramp(100, 190):
        assert model(image)[:, 0, 0] == pytest.approx(np.linspace(0, 1, 46), abs=0.02)
    assert not model(ramp(9, 9)).any()


@pytest.mark.parametrize(
    ("output", "other"), [("metres", "relative-inverse"), ("relative-inverse", "metres")]
)
def test_one_kind_of_output_stated_as_the_other_is_refused(stand_in, output, other):
    model = DepthModel(stand_in(), output, "0..255")
    right, wrong = (ramp(), ramp(0, 200))[:: 1 if output == "metres" else -1]
    model.check([right, right, wrong])
    model.check([ramp(100, 105), ramp(105, 100)])
    with pytest.raises(InputError, match=f"seems to give {other}"):
        model.check([wrong] * 3)


def test_free_sides_suit_patches_of_14_and_strides_of_32_unless_stated(stand_in):
    body = _RED.format(axis=1).replace("depth", "red") + (
        " s = Constant <value_ints = [1, -1, 448]> ()  depth = Reshape (red, s)  other = Identity (f)"
    )
    path = stand_in(body=body, outputs="float[] other, float[] depth")
    assert DepthModel(path, "metres", "0..255")(ramp(50, 50)) == pytest.approx(50)
    with pytest.raises(InputError, match="failed on an image of 50x50"):
        DepthModel(path, "metres", size=(50, 50))(ramp())


def test_weights_may_lie_beside_the_graph(stand_in):
    path = stand_in(body=_RED.format(axis=1).replace("depth", "red") + " depth = Mul (red, gain)")
    graph = onnx.load(path)
    graph.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([0.1]), "gain"))
    onnx.save(graph, path, save_as_external_data=True, location="d.data", size_threshold=0)
    assert DepthModel(path, "metres", "0..255")(ramp(50, 50)) == pytest.approx(5)


def test_faults_are_refused(stand_in, tmp_path):
    (tmp_path / "text.onnx").write_text("not a graph")
    (tmp_path / "empty.onnx").touch()
    for name in "absent.onnx", "text.onnx", "empty.onnx":
        with pytest.raises(InputError, match=f"{name} cannot be opened"):
            DepthModel(tmp_path / name, "metres")
    with pytest.raises(InputError, match="metres, relative-inverse"):
        DepthModel(stand_in(), "depth")
    with pytest.raises(InputError, match="one input"):
        DepthModel(stand_in("float[1, 3, h, w] image, float[1] focal"), "metres")
    with pytest.raises(InputError, match="fixed size"):
        DepthModel(stand_in("float[1, 3, 32, 32] image"), "metres", size=(64, 64))
    with pytest.raises(InputError, match="not one map"):
        DepthModel(stand_in(body="depth = Identity (image)"), "metres")(ramp())
    with pytest.raises(InputError, match="8-bit"):
        DepthModel(stand_in(), "metres")(ramp().astype(np.float32))
