import cv2
import numpy as np
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from fieldsense.errors import InputError
from fieldsense.formats.images import read_image
from fieldsense.sensors.mesh import fit_mesh
from fieldsense.sensors.register import register
from fieldsense.sensors.registration import Registration, spread
from fieldsense.sensors.spec import Sensor
from fieldsense.sensors.vegetation import index
from fieldsense.sensors.warp import warp

SIZE = 320, 240
PIXELS = np.indices(SIZE, float).T
NIR = Sensor(name="nir", channels=1)
DEPTH = Sensor(name="depth", kind="depth", channels=1, dtype="float32")
BLANK = np.full((240, 320, 1), 128, np.uint8)


def scene(seed):
    noise = np.random.default_rng(seed).normal(size=(2, 240, 320)).astype(np.float32)
    levels = cv2.GaussianBlur(noise[0], (0, 0), 2) + 2 * cv2.GaussianBlur(noise[1], (0, 0), 5)
    return cv2.normalize(levels, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)[..., None]


def projective(points):
    matrix = np.array([[0.98, -0.1, 28], [0.09, 1.02, -22], [1e-4, -5e-5, 1]])
    return cv2.perspectiveTransform(points.reshape(1, -1, 2), matrix).reshape(points.shape)


def barrel(points):
    offsets = points - (160, 120)
    return projective(points - 0.1 * offsets * (offsets**2).sum(axis=-1, keepdims=True) / 200**2)


def pair(seed, truth=projective):
    source, lookup = scene(seed), truth(PIXELS).astype(np.float32)
    reference = cv2.remap(source, lookup, None, cv2.INTER_CUBIC, borderValue=128)
    return reference[..., None], source


def only(frames, region):
    reference = BLANK.copy()
    reference[region] = frames[0][region]
    return reference, frames[1]


def errors(registration, truth):
    return registration.crop(np.linalg.norm(registration.lookup() - truth, axis=2))


def shifted(dx, dy, **changes):
    mesh = [value for y in (-0.5, 47.5) for x in (-0.5, 63.5) for value in (x + dx, y + dy)]
    sizes = {"reference_size": (64, 48), "source_size": (64, 48), "overlap": (0, 3, 59, 48)}
    return Registration(**sizes | {"nodes": (2, 2), "mesh": mesh} | changes)


@pytest.fixture(scope="module")
def rig():
    return register([pair(0)])


def test_a_homography_is_recovered(rig):
    assert errors(rig, projective(PIXELS)).max() < 0.3
    reference, source = pair(1)
    assert rig.crop(cv2.absdiff(warp(source, NIR, rig), reference)).mean() < 2


def test_the_overlap_is_seen_whole_and_cannot_grow(rig):
    seen = warp(BLANK, NIR, rig)[..., 0] == 128
    assert rig.crop(seen).all()
    assert rig.crop(warp(BLANK, NIR, rig, (107, 80))).min() == 128
    for side, step in enumerate((-1, -1, 1, 1)):
        box = list(rig.overlap)
        box[side] += step
        assert not 0 <= box[side] <= SIZE[side % 2] or not seen[box[1] : box[3], box[0] : box[2]].all()


def test_it_is_repeatable_and_survives_json(rig):
    text = rig.model_dump_json()
    assert len(text) < 8000
    assert {Registration.model_validate_json(text), register([pair(0)])} == {rig}


def test_a_dim_inverted_16_bit_camera_of_another_resolution():
    reference, source = pair(2)
    source = cv2.resize(4000 + 3 * (255 - source.astype(np.float32)), (480, 360))[..., None]
    registration = register([(reference.repeat(3, axis=2), source)])
    assert np.median(errors(registration, (projective(PIXELS) + 0.5) * 1.5 - 0.5)) < 0.2


def test_a_lens_that_no_homography_fits():
    registration, truth = register([pair(3, barrel)]), barrel(PIXELS)
    best, _ = cv2.findHomography(*(registration.crop(p)[::8, ::8].reshape(-1, 2) for p in (PIXELS, truth)))
    flat = registration.crop(np.linalg.norm(cv2.perspectiveTransform(PIXELS.copy(), best) - truth, axis=2))
    assert np.median(flat) > 1.5
    assert np.median(errors(registration, truth)) < 0.25
    assert np.percentile(errors(registration, truth), 95) < 1


@pytest.mark.parametrize("seed", range(5))
def test_noise_and_false_matches_bend_nothing(seed):
    rng = np.random.default_rng(seed)
    points = rng.uniform(0, SIZE, (300, 2))
    targets = projective(points) + rng.normal(0, 0.5, points.shape)
    targets[:60] = rng.uniform(0, SIZE, (60, 2))
    oracle, _ = cv2.findHomography(points[60:], targets[60:])
    ours, least = (
        np.linalg.norm(mapped - projective(PIXELS), axis=2).mean()
        for mapped in (
            spread(fit_mesh(points, targets, SIZE, 4).grid, SIZE),
            cv2.perspectiveTransform(PIXELS.copy(), oracle),
        )
    )
    assert ours < least + 0.02


def test_pairs_are_pooled_and_useless_ones_do_no_harm():
    strips = [only(pair(seed), np.s_[top : top + 50]) for seed, top in enumerate((15, 95, 175))]
    with pytest.raises(InputError, match="too small a part"):
        register(strips[1:2])
    useless = [(BLANK, BLANK), (scene(7), scene(8)), pair(9, lambda points: points - 25)]
    assert np.median(errors(register(iter(useless + strips)), projective(PIXELS))) < 0.2


def torn(points):
    return points + np.where(points[..., :1] < 160, (0, 15), (0, -15))


def stamped(seed):
    frame = scene(seed)
    frame[:30], frame[-20:, :60] = scene(99)[:30], scene(99)[-20:, :60]
    return frame


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (list, "no pair"),
        (lambda: [(BLANK, scene(0))], "0 points match"),
        (lambda: [(BLANK[:1, :1], BLANK[:2, :3])], "0 points match"),
        (lambda: [(scene(0), scene(1))], "points match"),
        (lambda: [(scene(0), scene(0)[:, ::-1])], "cannot be aligned"),
        (lambda: [(np.tile(scene(0)[:32, :32], (8, 10, 1)),) * 2], "cannot be aligned"),
        (lambda: [(stamped(0), stamped(1))], "too small a part"),
        (lambda: [only(pair(0), np.s_[60:170, 100:220])], "too small a part"),
        (lambda: [pair(0), pair(1, lambda points: projective(points) + 12)], "no one smooth warp"),
        (lambda: [pair(0, torn)], "no one smooth warp"),
        (lambda: [pair(0), (BLANK, BLANK[:120])], "320x120"),
    ],
    ids=[
        *("none", "blank", "tiny", "unrelated", "mirrored", "repeating"),
        *("overlay", "corner", "moved", "torn", "sizes"),
    ],
)
def test_what_cannot_be_aligned_is_refused(pairs, message):
    with pytest.raises(InputError, match=message) as refusal:
        register(pairs(), "nir")
    assert str(refusal.value).startswith("nir cannot be aligned: ")


def test_a_whole_shift_copies_pixels_and_blackens_the_rest():
    sensor = Sensor(name="heat", dtype="uint16", span=(700, 900))
    source = np.random.default_rng(0).uniform(700, 900, (48, 64, 3)).astype(np.float32)
    expected = np.full_like(source, 700)
    expected[3:, :59] = source[:45, 5:]
    assert np.allclose(warp(source, sensor, shifted(5, -3)), expected, atol=0.01)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(8, 50), st.integers(4, 40))
def test_either_frame_may_come_at_another_scale(source_scale, scale):
    def ramps(scale):
        return ((np.indices((4 * scale, 3 * scale)).T + 0.5) * 16 / scale).astype(np.float32)

    source = np.ascontiguousarray(ramps(source_scale)[..., [0, 1, 1]])
    mapped = warp(source, Sensor(name="rgb"), shifted(5, -3), (4 * scale, 3 * scale))
    inner = np.s_[scale : 2 * scale, scale : 3 * scale, :2]
    assert np.allclose(mapped[inner], (ramps(scale) + np.array([5, -3]))[inner], atol=0.15)


def test_depth_gains_no_values_and_fine_detail_does_not_alias():
    board = (np.indices((192, 256)).sum(axis=0) % 2)[..., None]
    registration = shifted(4.4, -2.4)
    assert set(np.unique(warp(np.float32(1 + 4 * board), DEPTH, registration, (60, 45)))) == {0, 1, 5}
    assert np.ptp(registration.crop(warp(np.uint8(255 * board), NIR, registration))) <= 1


def test_another_shape_of_frame_is_refused():
    with pytest.raises(InputError, match="nir is 320x120, but was 64x48"):
        warp(BLANK[:120], NIR, shifted(0, 0))
    with pytest.raises(InputError, match="aligned to is 64x64"):
        warp(BLANK, NIR, shifted(0, 0), (64, 64))


@pytest.mark.parametrize(
    "changes",
    [
        {"nodes": (3, 2)},
        {"nodes": (100, 100), "mesh": [0] * 20000},
        {"mesh": [float("nan")] * 8},
        {"mesh": [63, 0, 0, 0, 63, 47, 0, 47]},
        {"overlap": (0, 0, 65, 48)},
        {"overlap": (9, 0, 9, 48)},
        {"reference_size": (10**6, 10**6)},
    ],
)
def test_a_damaged_registration_is_refused(changes):
    with pytest.raises(ValidationError):
        shifted(0, 0, **changes)


def test_a_real_photograph_and_its_nir():
    folder = tiny.real_data("samples/rgb-nir")
    registration = register([tuple(read_image(folder / band / "forest-0002.jpg") for band in ("rgb", "nir"))])
    matrix = np.loadtxt(folder / "rgb-to-nir/forest-0002.txt")
    truth = np.indices(registration.reference_size).T @ matrix[:, :2].T + matrix[:, 2]
    assert np.median(errors(registration, truth)) < 1


def test_real_bands_give_green_rows_and_a_bare_track():
    folder = tiny.real_data("samples/micasense")
    red, nir = (read_image(folder / f"{band}.tif")[::2, ::2].astype(np.float32) for band in ("red", "nir"))
    registration = register([(red, nir)])
    ndvi = index("ndvi", {"red": red, "nir": warp(nir, NIR, registration)})
    assert registration.crop(warp(nir, NIR, registration)).min() > 0
    assert np.median(ndvi[50:400, 20:240]) > 0.4
    assert np.median(ndvi[200:400, 305:335]) < 0
    # Misaligned shadows give strongly negative fringes.
    assert (
        registration.crop(ndvi < -0.4).mean() < 0.1 * (index("ndvi", {"red": red, "nir": nir}) < -0.4).mean()
    )
