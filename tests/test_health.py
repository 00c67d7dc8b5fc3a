import os
from pathlib import Path

import cv2
import numpy as np
import pytest

from fieldsense.sensors.health import Monitor, fault
from fieldsense.sensors.spec import Sensor

RGB = Sensor(name="rgb")
GREY = Sensor(name="grey", channels=1)
THERMAL = Sensor(name="thermal", channels=1, dtype="uint16", span=(7000, 9000))
DEPTH = Sensor(name="depth", kind="depth", channels=1, dtype="uint16", scale=0.001)

pytestmark = pytest.mark.filterwarnings("error")
sizes = pytest.mark.parametrize("size", [(48, 64), (241, 323), (384, 768)], ids=str)
images = pytest.mark.parametrize("sensor", [RGB, GREY, THERMAL], ids=lambda sensor: sensor.name)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def image(sensor, levels, jpeg=None):
    """A reading from levels between 0 and 255."""
    pixels = np.rint(levels).clip(0, 255).astype(np.uint8)
    if jpeg:
        pixels = cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, jpeg])[1], -1)
    low, high = sensor.span
    return sensor.reading(np.rint(low + pixels * ((high - low) / 255)).astype(sensor.dtype))


def scene(size):
    """Smooth shapes between -1 and 1."""
    y, x = np.ogrid[0 : 1 : size[0] * 1j, 0 : 1 : size[1] * 1j]
    return (np.sin(7 * x) * np.cos(5 * y))[..., None]


@sizes
@images
@pytest.mark.parametrize("jpeg", [None, 90, 40])
def test_dead_images(size, sensor, jpeg, rng):
    shape = (*size, sensor.channels)
    for why, levels in [
        ("black", np.zeros(shape)),
        ("black", rng.normal(3, 3, shape)),
        ("black", rng.normal(16, 2, shape) + rng.normal(0, 1, (size[0], 1, 1))),
        ("saturated", np.full(shape, 255)),
        ("saturated", rng.normal(254, 2, shape)),
        ("constant", np.full(shape, (0, 135, 90)[-sensor.channels :])),
        ("noise", rng.uniform(0, 255, shape)),
        ("noise", rng.normal(128, 25, shape)),
    ]:
        assert fault(image(sensor, levels, jpeg), sensor) == why


@sizes
@images
def test_poor_but_informative_images_are_kept(size, sensor, rng):
    grain = rng.normal(0, 1, (*size, sensor.channels))
    lamp = np.zeros((*size, 1))
    lamp[20:26, 30:36] = 250
    for name, levels in {
        "night": 6 + 5 * scene(size) + 2 * grain,
        "one lamp": lamp + 2 * grain,
        "noisy": 128 + 40 * scene(size) + 50 * grain,
        "shaded wall": 180 + 2 * scene(size) + grain,
        "evenly lit wall": 180 + 2 * grain,
        "overexposed": 280 + 60 * scene(size),
    }.items():
        assert fault(image(sensor, levels), sensor) is None, name


def test_gravel_is_not_noise(rng):
    gravel = cv2.resize(rng.normal(128, 40, (64, 128)), (768, 384), interpolation=cv2.INTER_CUBIC)
    assert fault(image(GREY, gravel), GREY) is None


def test_an_image_of_nan_is_black():
    sensor = Sensor(name="ndvi", channels=1, dtype="float32", span=(-1, 1))
    assert fault(sensor.reading(np.full((48, 64), np.nan)), sensor) == "black"


@sizes
def test_dead_depth(size, rng):
    for why, metres in [
        ("invalid", np.full(size, np.nan)),
        ("invalid", np.where(rng.random(size) < 0.005, 2.0, 0)),
        ("constant", np.full(size, 10.0)),
        ("noise", rng.uniform(0, 10, size)),
        ("noise", rng.normal(3, 0.5, size)),
        ("noise", rng.uniform(0, 65, size) * (rng.random(size) < 0.7)),
        ("noise", image(GREY, rng.uniform(0, 255, size), jpeg=75) / 25),
    ]:
        assert fault(DEPTH.reading(metres), DEPTH) == why


@sizes
def test_poor_but_informative_depth_is_kept(size, rng):
    grain, chance = rng.normal(0, 1, (*size, 1)), rng.random((*size, 1))
    room, rows = 4 + 2 * scene(size), np.arange(size[0])[:, None, None]
    for name, metres in {
        "wall": 2 + 0.002 * grain,
        "wall with holes": 2.0 * (scene(size) < 0.5),
        "wall with outliers": np.where(chance < 0.01, 8, 2 + 0.01 * grain),
        "mostly sky": room * (rows > 0.95 * size[0]),
        "lidar points": room * (chance < 0.03),
        "lidar lines": room * (rows % 24 == 0),
        "noisy": room * (1 + 0.2 * grain),
    }.items():
        assert fault(DEPTH.reading(metres), DEPTH) is None, name


@pytest.mark.parametrize("size", [(1, 1), (1, 50), (50, 1), (2, 3), (9, 9), (17, 400)])
def test_any_size_is_judged(size, rng):
    assert fault(image(RGB, np.zeros((*size, 3))), RGB) == "black"
    assert fault(DEPTH.reading(np.zeros(size)), DEPTH) == "invalid"
    if size != (1, 1):
        assert fault(image(RGB, 128 + 100 * scene(size) + rng.normal(0, 3, (*size, 3))), RGB) is None


@pytest.mark.parametrize(
    ("pattern", "sensor"),
    [
        ("mfnet/*/rgb/*", RGB),
        ("mfnet/*/thermal/*", GREY),
        ("nyuv2/*/rgb/*", RGB),
        ("nyuv2/*/depth/*", Sensor(name="depth", kind="depth", channels=1, scale=0.0392)),
        ("camvid/*/rgb/*", RGB),
        ("samples/ground-robot-rgbd/depth*", DEPTH),
    ],
)
def test_no_real_frame_is_thrown_away(pattern, sensor):
    root = os.environ.get("FIELDSENSE_DATA")
    paths = sorted(Path(root).glob(pattern)) if root else []
    if not paths:
        pytest.skip(f"needs {pattern} under FIELDSENSE_DATA")
    for path in paths:
        pixels = np.atleast_3d(cv2.imread(str(path), cv2.IMREAD_UNCHANGED))[..., ::-1]
        assert fault(sensor.reading(pixels), sensor) is None, path


def frame(number):
    return image(GREY, 128 + 80 * np.roll(scene((48, 64)), number, axis=1))


def watch(first, second, stamps=None):
    """For two sensors that show these frame numbers, the calls on which each was found frozen."""
    monitor = Monitor([GREY.model_copy(update={"name": name}) for name in "ab"])
    buffers = {"a": frame(0), "b": frame(0)}  # reused, as drivers do
    frozen = {}
    for call, numbers in enumerate(zip(first, second, strict=True)):
        buffers["a"][:], buffers["b"][:] = map(frame, numbers)
        for name, why in monitor.faults(buffers, None if stamps is None else stamps[call]).items():
            assert why == "frozen"
            frozen.setdefault(name, []).append(call)
    return frozen


CALLS = np.arange(40)
STUCK = np.zeros(40, int)
STAMPS = CALLS / 32


def test_frozen_after_half_a_second_and_recovered_at_once():
    assert watch(CALLS, CALLS >= 30, STAMPS) == {"b": list(range(16, 30))}


def test_frozen_by_count_at_a_low_rate_or_without_stamps():
    assert watch(CALLS, STUCK, CALLS * 2.0) == {"b": list(range(5, 40))}
    assert watch(CALLS, STUCK) == {"b": list(range(8, 40))}


@pytest.mark.parametrize("stamps", [STAMPS, CALLS, None], ids=["seconds", "counts", "none"])
def test_a_slower_sensor_is_not_frozen(stamps):
    assert watch(CALLS, CALLS * 9 // 30, stamps) == {}


def test_frozen_does_not_flicker_beside_a_slower_sensor():
    assert watch(STUCK, CALLS * 9 // 30, STAMPS) == {"a": list(range(17, 40))}


def test_a_pause_freezes_nothing():
    assert watch(STUCK, STUCK, STAMPS) == {}
    assert watch(CALLS, STUCK, STUCK) == {}
    assert watch((CALLS - 30).clip(0), (CALLS - 33).clip(0), STAMPS) == {}


@pytest.mark.parametrize("jump", [-5, 5])
def test_a_jump_in_the_stamps_starts_afresh(jump):
    assert watch(CALLS, STUCK, STAMPS + jump * (CALLS >= 20)) == {"b": [*range(16, 20), *range(36, 40)]}


def test_the_only_live_sensor_is_never_frozen(rng):
    monitor = Monitor([GREY, RGB])
    for _ in range(12):
        noise = image(RGB, rng.uniform(0, 255, (48, 64, 3)))
        assert monitor.faults({"grey": frame(0), "rgb": noise}) == {"rgb": "noise"}
        assert monitor.faults({"grey": frame(0)}) == {}


def test_a_frozen_sensor_stays_so_when_it_is_the_last_one_until_a_reset():
    monitor = Monitor([GREY, Sensor(name="nir", channels=1)])
    frames = [{"grey": frame(call), "nir": frame(0)} for call in range(10)]
    assert [monitor.faults(each) for each in frames][-1] == {"nir": "frozen"}
    assert monitor.faults({"nir": frame(0)}) == {"nir": "frozen"}
    monitor.reset()
    assert monitor.faults(frames[0]) == {}
