import shutil

import numpy as np
import pytest
from PIL import Image
from tiny_sounds import PITCHES, RATE, make_sounds, record, rolling

import fieldsense
from fieldsense.datasets.terrain.layout import TerrainData
from fieldsense.datasets.terrain.noise import noise_files, recorded_noises
from fieldsense.datasets.terrain.sounds import hear
from fieldsense.datasets.terrain.stretches import STILL, read_split, set_aside, silence_levels, usual_clip_s
from fieldsense.errors import InputError
from fieldsense.runtime.manifest import Architecture, TerrainManifest
from fieldsense.sensors.sound import level_db
from fieldsense.training.terrain.batches import Batches, Places
from fieldsense.training.terrain.config import Noise

CLASSES = tuple(PITCHES)


@pytest.fixture
def root(tmp_path):
    return make_sounds(tmp_path / "sounds")


def train_split(root):
    return read_split(TerrainData(root), "train", CLASSES, 0.5)


def spans(root, track):
    (root / "train/a-drive.txt").write_text(track)
    return TerrainData(root).recordings("train")[0].spans


def test_spellings_of_a_class_are_one_and_stray_files_do_no_harm(root):
    spans(root, "0,2,Silence\n2,4,GRASS\n4,5,unknown\n5,6,car\n")
    (root / "dataset.yaml").write_text("task: terrain\nexclude: [Car]\ncolors: {Grass: '#00ff00'}\n")
    record(root / "train/grass/car/0.wav", rolling("gravel", 1))
    for stray in ".DS_Store", "._0.wav", "notes.txt", "1.txt":
        (root / "train/grass" / stray).write_text("x")
    record(root / "train/grass/site b/deep.WAV", rolling("grass", 1), format="WAV")
    data = TerrainData(root)
    assert data.classes(data.recordings("train")) == CLASSES
    assert data.colors(CLASSES)[1] == (0, 255, 0)
    assert [one.label for one in train_split(root)] == [STILL, 1] + [0] * 5 + [1] * 6 + [2] * 5


def test_labels_that_touch_join_and_a_slight_overlap_belongs_to_neither(root):
    found = spans(root, "0,1,grass\n1,3.2,grass\n3,6.4,gravel\n")
    assert found == ((0, 3, "grass"), (3.2, 6, "gravel"))


@pytest.mark.parametrize(
    ("track", "cause"),
    [("0,4,grass\n1,6,gravel\n", "line 2: gravel overlaps"), ("0,6000,grass\n", "in seconds")],
)
def test_labels_that_cannot_be_right_are_refused(root, track, cause):
    with pytest.raises(InputError, match=cause):
        spans(root, track)


def test_points_other_files_and_excluded_labels_are_left_out(root):
    rows = "a-drive.flac,0,5,grass", "a-drive.flac,1,2,unknown", "a-drive.flac,3,3,bump", "b.wav,0,6,gravel"
    assert spans(root, "\n".join(["file,start,end,label", *rows])) == ((0, 1, "grass"), (2, 5, "grass"))


def test_a_sensor_log_beside_a_recording_makes_no_classes(root):
    (root / "train/grass/0.csv").write_text("0.0,1.0,0.31\n1.0,2.0,0.79\n")
    with pytest.raises(InputError, match="never names it"):
        train_split(root)


def test_levels_and_sound_are_the_same_from_memory_and_from_disk(root):
    recordings = TerrainData(root).recordings("train")[:1]
    (kept,), (on_disk,) = hear(recordings, 10**9), hear(recordings)
    assert on_disk.cached is None
    assert np.array_equal(kept.sound(2.5, 1), on_disk.sound(2.5, 1))
    for start_s in 0, 1.5, 5:
        assert on_disk.level_db(start_s, start_s + 1) == pytest.approx(
            level_db(kept.sound(start_s, 1)), abs=1e-3
        )


def test_a_stop_within_a_recording_is_a_pause_and_sets_the_floor(root):
    legs = [rolling("grass", 2), rolling(None, 2), rolling("grass", 2) / 8]
    record(root / "train/grass/9.wav", np.concatenate(legs))
    found = train_split(root)
    stopping = next(one for one in found if "9.wav" in one.name)
    assert stopping.labels([0.5, 2.5, 5], 0.5).tolist() == [1, STILL, 1]
    floor_db, mute_db = silence_levels(found, 0.5)
    assert level_db(legs[1]) < floor_db < level_db(legs[0])
    assert mute_db < level_db(legs[2]) - 20


def test_validation_takes_whole_recordings_of_every_class(root):
    train, val = set_aside(train_split(root), CLASSES, 0.5)
    assert {one.heard for one in train}.isdisjoint(one.heard for one in val)
    assert sorted(one.label for one in val) == [0, 1, 2]


def test_a_lone_recording_gives_the_ends_of_its_labels_with_a_warning(root, monkeypatch):
    warnings = []
    monkeypatch.setattr("fieldsense.datasets.terrain.stretches.log.warning", lambda *w: warnings.append(w))
    train, val = set_aside(train_split(root)[:3], CLASSES, 0.5)
    assert (train[1].end_s, val[0].start_s, val[0].end_s) == (3.5, 3.5, 4)
    assert [classes for _, classes in warnings] == ["grass, gravel"]
    assert {one.label for one in set_aside(train_split(root)[:8], CLASSES, 0.5)[1]} == {0, 1, 2}


def test_short_recordings_get_a_shorter_clip(tmp_path):
    for name in PITCHES:
        record(tmp_path / "train" / name / "0.wav", rolling(name, 0.6))
    (tmp_path / "dataset.yaml").write_text("task: terrain")
    assert usual_clip_s(TerrainData(tmp_path).recordings("train")) == 0.5


def test_check_counts_and_names_every_fault(root, tmp_path):
    (root / "train/grass/empty.wav").touch()
    (root / "train/grass/phone.m4a").write_text("x")
    record(root / "train/grass/short.wav", rolling("grass", 0.1))
    record(root / "train/loose.wav", rolling("grass", 1))
    record(root / "test/gras/0.wav", rolling("grass", 1))
    record(root / "test/grass/loud.wav", (100 * rolling("grass", 1, rate=16000)).clip(-1, 1), 16000)
    shutil.copy(root / "train/gravel/0.wav", root / "test/gravel/copy.wav")
    audit = fieldsense.check(root, tmp_path / "sheet.png")
    errors, warnings = "\n".join(audit.errors), "\n".join(audit.warnings)
    for cause in (
        "empty.wav is empty",
        "phone.m4a",
        "short.wav is too short",
        "loose.wav has no label",
        "mean grass",
    ):
        assert cause in errors
    assert len(audit.errors) == 5
    for cause in "test/gravel/copy.wav = train/gravel/0.wav", "clipped: test/grass/loud.wav", "rates differ":
        assert cause in warnings
    gravel = audit.splits["train"]["gravel"]
    assert (gravel.recordings, gravel.seconds, round(gravel.level_db)) == (6, 12, -29)
    assert np.asarray(Image.open(audit.sheet)).std() > 20


def test_demand_opens_as_unpacked_and_other_noise_by_folder(tmp_path):
    for place in "DKITCHEN", "SCAFE_16k/SCAFE", "STRAFFIC":
        for channel in "ch01", "ch02":
            record(tmp_path / "n" / place / f"{channel}.wav", rolling(None, 1, rate=16000), 16000)
    for name in "wind/gale.ogg", "fan.flac":
        record(tmp_path / "n" / name, rolling("grass", 1))
    counts = {name: len(paths) for name, paths in noise_files(tmp_path / "n").items()}
    assert counts == {"domestic": 1, "street": 2, "wind": 1, "n": 1}
    assert {len(sound) for sounds in recorded_noises(tmp_path / "n", RATE).values() for sound in sounds} == {
        RATE
    }
    with pytest.raises(InputError, match="not a folder of noise"):
        noise_files(tmp_path / "absent")


def test_noise_types_follow_the_dirichlet_and_ratios_the_gaussian(root):
    sound = {"rate": RATE, "samples": 4000, "clip_s": 0.5, "hop_s": 0.5, "floor_db": -40, "mute_db": -90}
    manifest = TerrainManifest(architecture=Architecture(name="fast"), **sound)
    hums = {
        str(hz): [np.sin(2 * np.pi * hz * np.arange(RATE) / RATE).astype(np.float32)] for hz in (700, 3500)
    }
    noise = Noise(share=1, snr_db=5, spread_db=3, concentration={"700": 6, "3500": 2})
    batches = Batches(Places(train_split(root), manifest), manifest, 16, hums, RATE, noise, (0,))
    clips, targets = (np.concatenate(parts) for parts in zip(*map(batches, range(60)), strict=True))
    assert np.array_equal(batches(0)[0], clips[:16])
    power = np.abs(np.fft.rfft(clips[targets > 0])) ** 2
    hum = power[:, [350, 1750]]
    ratios = 10 * np.log10(power.sum(axis=1) / hum.max(axis=1) - 1)
    assert np.mean(hum.argmax(axis=1) == 0) == pytest.approx(6 / 8, abs=0.06)
    assert (ratios.mean(), ratios.std()) == pytest.approx((5, 3), abs=0.3)
    assert np.bincount(targets.ravel()) / targets.size == pytest.approx([0.1, 0.3, 0.3, 0.3], abs=0.04)
