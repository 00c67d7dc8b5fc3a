import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from fieldsense.datasets.world.wheels import RATE, SURFACES, wheel_sound
from fieldsense.errors import InputError
from fieldsense.sensors.noise import KINDS, cheap_microphone, generated, mix
from fieldsense.sensors.sound import MUTE_DB, Cutter, level_db, mono, resample


def tone(hz, rate, seconds=1):
    return np.sin(2 * np.pi * hz * np.arange(rate * seconds) / rate).astype(np.float32)


def test_integers_fill_their_type_and_channels_are_averaged():
    assert mono(np.array([0, 128, 192], np.uint8)).tolist() == [-1, 0, 0.5]
    assert mono(np.array([[-32768, 0], [16384, 16384]], np.int16)).tolist() == [-0.5, 0.5]
    assert mono(np.array([2**30], np.int32)).tolist() == [0.5]


@pytest.mark.parametrize("audio", [np.zeros((2, 8000)), np.zeros((4, 4, 4)), np.zeros(9, np.int64), [np.nan]])
def test_audio_that_could_be_misread_is_refused(audio):
    with pytest.raises(InputError):
        mono(audio)


def test_level_is_that_of_the_power_without_the_offset():
    assert level_db(0.1 * tone(100, 8000) + 0.5) == pytest.approx(-23.01, abs=0.01)
    assert level_db(np.full(100, 0.25, np.float32)) == MUTE_DB


@pytest.mark.parametrize(("source", "target"), [(44100, 32000), (15625, 44100), (48000, 15625)])
def test_resampling_keeps_a_tone_and_drops_one_that_cannot_be_held(source, target):
    high = tone(target // 2 + 900, source) if source > target else 0
    assert np.abs(resample(tone(440, source) + high, target) - tone(440, target)).max() < 1e-4


@given(
    st.lists(st.integers(0, 3000), max_size=12),
    st.sampled_from([0.05, 0.1, 0.3]),
    st.sampled_from([1000, 1103]),
)
def test_clips_do_not_depend_on_the_chunks(cuts, hop_s, rate):
    sound, cutter, length = np.arange(3000, dtype=np.float32), Cutter(rate, 0.3, hop_s), round(0.3 * rate)
    clips = []
    for chunk in np.split(sound, sorted(cuts)):
        buffer = chunk.copy()
        clips += [(number, clip.tolist()) for number, clip in cutter(buffer)]
        buffer[:] = -1  # drivers reuse their buffers
    starts = [start for k in range(99) if (start := int(k * hop_s * rate + 1e-6)) + length <= 3000]
    assert clips == [(k, list(range(start, start + length))) for k, start in enumerate(starts)]


@given(st.sampled_from(list(KINDS)), st.floats(-20, 40), st.integers(0, 99))
def test_noise_is_mixed_at_the_ratio_asked_for(kind, snr_db, seed):
    sound = 1e-3 * tone(500, 4000)
    added = mix(sound, generated(kind, 4000, 4000, np.random.default_rng(seed)), snr_db) - sound
    assert 10 * np.log10(sound.var() / added.var()) == pytest.approx(snr_db, abs=0.01)


def test_a_cheap_microphone_loses_both_ends_of_the_spectrum():
    rng = np.random.default_rng(0)
    hz, power = signal.welch(
        cheap_microphone(generated("white", 10**5, 44100, rng), 44100, rng), 44100, nperseg=2048
    )
    low, middle, high = (
        power[(hz > a) & (hz < b)].mean() for a, b in ((30, 70), (500, 5000), (14000, 20000))
    )
    assert middle > 30 * max(low, high)


def test_generated_wheels_knock_at_each_plank_and_are_quiet_at_rest():
    sound = wheel_sound([("planks", 8), (None, 1)], np.random.default_rng(0), speed=1)
    assert level_db(sound[: 8 * RATE]) - level_db(sound[8 * RATE :]) > 30
    hz, beat = signal.welch(np.abs(sound[: 8 * RATE]), RATE, nperseg=2 * RATE)
    assert hz[hz > 3][beat[hz > 3].argmax()] == pytest.approx(SURFACES["planks"].knocks_per_m, abs=1)
