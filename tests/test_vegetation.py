import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fieldsense.errors import InputError
from fieldsense.sensors.vegetation import CHANNELS, index, picture, sources


def pixel(*values, dtype=np.uint8):
    return np.array([[values]], dtype)


LEAF = {"rgb": pixel(51, 102, 17), "nir": pixel(204)}  # red 0.2, green 0.4, blue 1/15, NIR 0.8


def test_values_worked_by_hand():
    assert index("ndvi", LEAF).item() == pytest.approx(0.6)
    assert index("evi", LEAF).item() == pytest.approx(1.5 / (0.8 + 1.2 - 0.5 + 1))
    assert index("nrg", LEAF).ravel() == pytest.approx([0.8, 0.2, 0.4])
    assert picture("ndvi", LEAF).item() == 204
    assert picture("nrg", LEAF).ravel().tolist() == [204, 51, 102]


@pytest.mark.parametrize("name", CHANNELS)
def test_bit_depths_and_single_bands_give_the_same(name):
    levels = {"red": 51, "green": 102, "blue": 17, "nir": 204}
    deep = {band: pixel(level * 257, dtype=np.float32) for band, level in levels.items()}
    twelve_bits = LEAF | {"nir": pixel(0.8 * 4095, dtype=np.float32)}
    expected = index(name, LEAF)
    assert np.allclose(index(name, deep), expected)
    assert np.allclose(index(name, twelve_bits, {"nir": 4095}), expected)
    assert np.allclose(index(name, LEAF | {"nir": pixel(204, 204, 204)}), expected)


def test_the_filtered_camera_gives_nir_in_green_and_blue():
    filtered = pixel(255, 200, 208)
    assert np.allclose(index("nrg", {"rgb": LEAF["rgb"], "filtered": filtered}), index("nrg", LEAF))
    assert index("ndvi", {"filtered": filtered}).item() == pytest.approx(0.6)
    assert index("evi", {"filtered": filtered}).item() == pytest.approx(1.5 / (0.8 + 0.48 + 1))


def test_black_is_zero_and_blue_sky_is_never_vegetation():
    black = {"rgb": pixel(0, 0, 0), "nir": pixel(0)}
    assert index("ndvi", black).item() == index("evi", black).item() == 0
    sky = np.dstack([np.full(256, 100), np.full(256, 150), np.arange(256)]).astype(np.uint8)
    assert (index("evi", {"rgb": sky, "nir": np.full((1, 256, 1), 60, np.uint8)}) < 0).all()


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, deadline=None, max_examples=60)
@given(arrays(np.float32, (3, 2, 4), elements=st.floats(width=32) | st.floats(0, 65535, width=32)))
def test_any_input_is_in_range_and_no_pixel_depends_on_another(values):
    readings = {"rgb": values[..., :3], "nir": values[..., 3:]}
    before = values.tobytes()
    for name, channels in CHANNELS.items():
        assert (np.abs(index(name, readings)) <= 1).all()
        whole = picture(name, readings)
        assert (whole.shape, whole.dtype) == ((3, 2, channels), np.uint8)
        assert np.array_equal(picture(name, {k: v[:1, :1] for k, v in readings.items()}), whole[:1, :1])
    assert values.tobytes() == before


def test_a_band_of_its_own_comes_before_a_colour_channel():
    assert sources("evi", ["rgb", "red", "nir", "depth"]) == {"nir": "nir", "red": "red", "blue": "rgb"}


@pytest.mark.parametrize(
    ("name", "readings", "whites", "message"),
    [
        ("savi", LEAF, None, "ndvi, evi, nrg"),
        ("ndvi", {"rgb": LEAF["rgb"]}, None, "nir or filtered"),
        ("nrg", {"filtered": LEAF["rgb"]}, None, "green band"),
        ("ndvi", LEAF | {"rgb": pixel(9)}, None, "rgb is grey"),
        ("ndvi", LEAF | {"nir": np.zeros((2, 3, 1), np.uint8)}, None, "nir is 3x2"),
        ("ndvi", LEAF, {"nir": 0}, "white level of nir"),
    ],
)
def test_refusals(name, readings, whites, message):
    with pytest.raises(InputError, match=message):
        index(name, readings, whites)
