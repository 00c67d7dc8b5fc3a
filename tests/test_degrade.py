import numpy as np
import pytest

from fieldsense.sensors.degrade import DEGRADATIONS, STRENGTHS, applies, degrade
from fieldsense.sensors.health import fault
from fieldsense.sensors.spec import Sensor

RGB = Sensor(name="rgb")
RAW = Sensor(name="raw", dtype="uint16", span=(1000, 3550))
THERMAL = Sensor(name="thermal", channels=1)
DEPTH = Sensor(name="depth", kind="depth", channels=1)

every_case = pytest.mark.parametrize(
    ("sensor", "name"),
    [
        pytest.param(sensor, name, id=f"{sensor.name}-{name}")
        for sensor in (RGB, RAW, THERMAL, DEPTH)
        for name in DEGRADATIONS
        if applies(name, sensor, is_reference=False)
    ],
)


def scene(sensor, size=(240, 320)):
    y, x = np.indices(size)
    levels = np.rint(128 + 90 * np.sin(x / 15) * np.cos(y / 11))
    if sensor is DEPTH:
        return sensor.reading(levels / 30)
    return sensor.reading((1000 + 10 * levels if sensor is RAW else levels).astype(sensor.dtype))


def degraded(reading, sensor, name, strength=3):
    return degrade(reading, sensor, name, strength, np.random.default_rng(0))


@every_case
def test_damage_grows_with_strength_but_leaves_the_sensor_alive(sensor, name):
    clean = scene(sensor)
    results = [degraded(clean, sensor, name, strength) for strength in STRENGTHS]
    mild, middling, severe = (np.abs(result - clean.astype(float)).mean() for result in results)
    assert 0 < mild < middling < severe
    assert fault(results[-1], sensor) is None


@every_case
@pytest.mark.parametrize("size", [(1, 1), (5, 3), (37, 53)])
def test_the_result_is_a_new_reading_fixed_by_the_seed(sensor, name, size):
    clean = scene(sensor, size)[:, ::-1]
    clean.flags.writeable = False
    result = degraded(clean, sensor, name)
    assert (result.shape, result.dtype) == (clean.shape, clean.dtype)
    assert np.isfinite(result).all()
    assert not np.shares_memory(result, clean)
    assert np.array_equal(result, degraded(clean, sensor, name))


@pytest.mark.parametrize("name", ["darkness", "glare", "blur", "fog", "noise"])
def test_effects_follow_the_span(name):
    levels = (degraded(scene(RAW), RAW, name) - 1000) / 10
    assert np.abs(levels.clip(0, 255) - degraded(scene(RGB), RGB, name)).max() <= 1


def test_depth_is_never_invented():
    depth = scene(DEPTH)
    depth[50:90] = 0
    for name in "noise", "holes":
        assert not degraded(depth, DEPTH, name)[50:90].any()
    assert np.array_equal(degraded(depth, DEPTH, "noise") > 0, depth > 0)
    assert np.isin(degraded(depth, DEPTH, "misalignment"), depth).all()


def test_holes_and_shifts_have_their_stated_size():
    dot = np.zeros((41, 41, 1), np.uint8)
    dot[20, 20] = 255
    for strength, share, pixels in zip(STRENGTHS, (0.1, 0.3, 0.6), (2, 4, 8), strict=True):
        assert (degraded(scene(DEPTH), DEPTH, "holes", strength) == 0).mean() == pytest.approx(
            share, abs=0.02
        )
        (moved,) = np.argwhere(degraded(dot, THERMAL, "misalignment", strength)[..., 0])
        assert np.hypot(*moved - 20) == pytest.approx(pixels, abs=0.71)


def test_what_applies_to_whom():
    def names(sensor, is_reference):
        return {name for name in DEGRADATIONS if applies(name, sensor, is_reference)}

    assert names(RGB, True) == {"darkness", "glare", "blur", "fog", "noise"}
    assert names(THERMAL, False) == {"blur", "noise", "misalignment"}
    assert names(DEPTH, False) == {"noise", "holes", "misalignment"}


@pytest.mark.parametrize(("name", "strength"), [("rain", 1), ("noise", 0), ("noise", 4), ("fog", 1)])
def test_impossible_requests_are_refused(name, strength):
    with pytest.raises(ValueError, match=name):
        degraded(scene(DEPTH), DEPTH, name, strength)
