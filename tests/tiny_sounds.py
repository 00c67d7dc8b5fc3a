"""A tiny terrain data set, and settings that learn it in seconds."""

import numpy as np
import soundfile

RATE = 8000
PITCHES = {"asphalt": 300, "grass": 1100, "gravel": 2700}
QUICK_SOUND = {
    "pretrained": False,
    "device": "cpu",
    "batch_size": 16,
    "check_frames": 60,
    "clip_s": 0.5,
    "network": {"encoder": "test_resnet", "bins": 32},
}
SMALL_PUBLISHED = {"device": "cpu", "batch_size": 8, "check_frames": 60, "learning_rate": 6e-3}


def rolling(name, seconds, seed=0, rate=RATE):
    """A band of noise around the class's pitch, pulsing, over a faint hiss. None is the hiss alone."""
    rng, length = np.random.default_rng(seed), round(seconds * rate)
    hiss = rng.normal(0, 3e-4, length)
    if name is None:
        return hiss.astype(np.float32)
    band = np.exp(-(((np.fft.rfftfreq(length, 1 / rate) - PITCHES[name]) / 60) ** 2))
    wave = np.fft.irfft(np.fft.rfft(rng.normal(size=length)) * band, length)
    pulse = 1 + 0.8 * np.sin(2 * np.pi * 9 * np.arange(length) / rate)
    return (0.03 * pulse * wave / wave.std() + hiss).astype(np.float32)


def record(path, sound, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, sound, rate, **options)
    return path


def make_sounds(root, counts=(("train", 5), ("test", 2))):
    """Recordings of 2 s, and in each split a drive with a track: 2 s each of silence, grass and gravel."""
    seeds = iter(range(10**6))
    for split, count in counts:
        for name in PITCHES:
            for number in range(count):
                record(root / split / name / f"{number}.wav", rolling(name, 2, next(seeds)))
        legs = [rolling(name, 2, next(seeds)) for name in (None, "grass", "gravel")]
        record(root / split / "a-drive.flac", np.concatenate(legs))
        (root / split / "a-drive.txt").write_text("0\t2\tsilence\n2\t4\tgrass\n4\t6\tgravel\n")
    (root / "dataset.yaml").write_text("task: terrain\n")
    return root
