import csv
import json
import shutil
import sys
import tracemalloc
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch
from tiny import on_one_engine, without_pytorch
from tiny_sounds import QUICK_SOUND, RATE, SMALL_PUBLISHED, record, rolling
from typer.testing import CliRunner

import fieldsense
from fieldsense.cli.main import app
from fieldsense.datasets.world import write_terrain
from fieldsense.errors import InputError
from fieldsense.sensors.sound import resample
from fieldsense.training.transfer import load_network

DRIVE = np.concatenate([rolling(name, 2, 900) for name in ("gravel", None, "asphalt")])


@pytest.fixture(scope="module")
def recurrent(sounds, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "recurrent"
    network = {"widths": [32, 32, 32], "units": [32], "hidden": 16, "dropout": 0}
    config = SMALL_PUBLISHED | {"window": 3, "network": network, "noise": {"later": True}}
    fieldsense.train(sounds, out, model="terrainnet++", steps=300, config=config)
    return out


@pytest.fixture(params=["listening", "recurrent"])
def model(request):
    return fieldsense.load(request.getfixturevalue(request.param))


def rows(out):
    with (out / "predictions.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def labels(windows):
    return [window.label for window in windows]


def test_chunks_of_any_length_give_the_windows_of_the_whole_file(model, tmp_path):
    whole = list(model.read(record(tmp_path / "drive.wav", DRIVE, subtype="FLOAT")))
    assert whole[-1].end_s == pytest.approx(6)
    for seed in range(3):
        model.reset()
        cuts = np.sort(np.random.default_rng(seed).integers(len(DRIVE), size=10**seed))
        assert [window for chunk in np.split(DRIVE, cuts) for window in model(chunk, RATE)] == whole


def test_a_window_comes_with_its_last_sample(model):
    length = round(model.manifest.clip_s * RATE)
    assert model(audio=DRIVE[: length - 1], rate=RATE) == []
    assert [(w.start_s, w.end_s) for w in model(DRIVE[length - 1 : length], RATE)] == [
        (0, model.manifest.clip_s)
    ]


def test_terrains_and_the_stop_between_them_are_told(model):
    windows = model(DRIVE, RATE)
    for leg, name in enumerate(["gravel", "silence", "asphalt"]):
        said = [w.label for w in windows if 2 * leg + 0.3 < w.start_s and w.end_s < 2 * leg + 2.01]
        assert said.count(name) > len(said) / 2
    assert set(labels(model.windows([np.zeros(RATE)], RATE))) == {"silence"}


@pytest.mark.parametrize("gain", [10, 0.1])
def test_gain_rate_type_and_channels_do_not_change_the_answer(model, gain):
    sound = gain * resample(rolling("grass", 2, 901), 2 * 44100) / 2
    stereo = np.rint(np.stack([sound, sound], axis=1) * 2**31).astype(np.int32)
    assert set(labels(model(stereo, 44100))) == {"grass"}


def test_a_doubtful_window_is_unknown(listening):
    model = fieldsense.load(listening)
    model.manifest = model.manifest.model_copy(update={"temperature": 1})

    def answer(sound, scores):
        model.graph = lambda *_: [np.array([scores], np.float32)]
        model.reset()
        (window,) = model(sound, RATE)
        return window.label, round(window.confidence, 2)

    loud, faint = rolling("grass", 0.5), rolling("grass", 0.5) / 10
    assert answer(loud, [0, 0, np.log(6), 0]) == ("grass", 0.75)
    assert answer(loud, [0, 0, np.log(4 / 3), 0]) == ("unknown", 0.4)
    assert answer(faint, [0, 0, np.log(6), 0]) == ("grass", 0.75)
    assert answer(faint, [np.log(32), 0, np.log(6), 0]) == ("silence", 0.8)
    assert answer(loud, [np.log(32), 0, np.log(6), 0]) == ("unknown", 0.15)


def test_stamps_set_the_clock_and_a_gap_forgets_earlier_sound(model):
    fresh = model(DRIVE[:RATE], RATE, stamp=100)
    assert fresh[0].start_s == 100
    assert model(DRIVE[-RATE - 99 :], RATE, stamp=101.01)[-1].end_s == pytest.approx(102.01)
    again = model(DRIVE[:RATE], RATE, stamp=200)
    assert again[0].start_s == 200
    assert [w.confidence for w in again] == [w.confidence for w in fresh]


def test_a_long_stream_takes_no_more_memory(listening):
    model, chunk = fieldsense.load(listening), rolling("grass", 0.37)
    model(DRIVE, RATE)
    tracemalloc.start()
    count = sum(len(model(chunk, RATE)) for _ in range(400))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count > 500
    assert peak < 400 * chunk.nbytes / 10


@pytest.mark.parametrize("options", [{"rate": 44.1}, {"rate": "8000"}, {"rate": RATE, "stamp": np.nan}])
def test_a_wrong_rate_or_stamp_is_refused(listening, options):
    with pytest.raises(InputError):
        fieldsense.load(listening)(DRIVE, **options)


def test_evaluate_scores_windows_recordings_noise_and_microphones(listening, sounds, tmp_path):
    record(tmp_path / "noise/<b>fans/a.ogg", rolling("grass", 3))
    files = {"json": tmp_path / "scores.json", "report": tmp_path / "report.html"}
    found = fieldsense.evaluate(listening, sounds, noise=tmp_path / "noise", **files)
    assert (found.accuracy, found.recording_accuracy, found.pauses, found.silent_pauses) == (1, 1, 7, 7)
    assert found.windows.matrix.tolist() == [[14, 0, 0, 0], [0, 21, 0, 0], [0, 0, 21, 0]]
    assert found.conditions["20 dB louder"] == found.conditions["20 dB quieter"] == 1
    assert list(found.noise) == ["white", "<b>fans"]
    # This noise is grass itself, so at -10 dB little else is left.
    assert found.noise["<b>fans"][-1] < 0.9 < found.noise["white"][0]
    assert json.loads(files["json"].read_text())["noise"][0] == {
        "category": "white",
        "snr_db": 30,
        "accuracy": 1,
    }
    page = files["report"].read_text()
    assert page.count('alt="Timeline"') == 2
    assert "&lt;b&gt;fans" in page


def test_predict_does_the_sound_files_and_names_the_others(listening, tmp_path):
    source, out = tmp_path / "in", tmp_path / "out"
    record(source / "déjà, vu" / "a.mp3", rolling("grass", 2, rate=16000), 16000)
    record(source / "=1+1.ogg", rolling("gravel", 1))
    record(source / "short.wav", rolling("grass", 0.2))
    cut = record(source / "cut.flac", rolling("grass", 60))
    cut.write_bytes(cut.read_bytes()[: -cut.stat().st_size // 10])
    result = CliRunner().invoke(app, ["predict", str(listening), str(source), "--out", str(out)])
    assert result.exit_code == 1
    assert "cut.flac is truncated" in result.stderr
    assert "short.wav is too short" in result.stderr
    assert (out / "predictions.csv").read_text().startswith("file,start_s,end_s,label,confidence\n")
    assert {(row["file"], row["label"]) for row in rows(out)} == {
        ("./=1+1.ogg", "gravel"),
        ("déjà, vu/a.mp3", "grass"),
    }
    assert [(row["start_s"], row["end_s"]) for row in rows(out)][:2] == [
        ("0.000", "0.500"),
        ("0.250", "0.750"),
    ]


def test_predict_replaces_only_its_own_untouched_table(listening, sounds, tmp_path):
    one, table = sounds / "test/grass/0.wav", tmp_path / "predictions.csv"
    for _ in range(2):
        assert fieldsense.predict(listening, one, tmp_path).windows == 7
    table.write_text(corrected := table.read_text().replace("grass", "moss"))
    with pytest.raises(InputError, match="--force"):
        fieldsense.predict(listening, one, tmp_path)
    (tmp_path / "empty.wav").touch()
    with pytest.raises(InputError, match="is empty"):
        fieldsense.predict(listening, tmp_path / "empty.wav", tmp_path, force=True)
    assert table.read_text() == corrected


def test_a_microphone_gives_the_rows_of_its_sound(listening, tmp_path, monkeypatch):
    @contextmanager
    def stream(rate, length, device, channels, dtype, callback):
        for chunk in DRIVE.reshape(-1, length, channels):
            callback(chunk, length, None, SimpleNamespace(input_overflow=False))
        yield

    def query(device, kind):
        if device != "usb":
            raise ValueError(f"No input device matching {device!r}")
        return {"default_samplerate": float(RATE), "max_input_channels": 1}

    fake = SimpleNamespace(InputStream=stream, query_devices=query, PortAudioError=OSError)
    monkeypatch.setitem(sys.modules, "sounddevice", fake)
    fieldsense.predict(listening, "mic:usb", tmp_path, seconds=5)
    assert [row["label"] for row in rows(tmp_path)] == labels(
        fieldsense.load(listening)(DRIVE[: 5 * RATE], RATE)
    )
    with pytest.raises(InputError, match="--force"):
        fieldsense.predict(listening, "mic:usb", tmp_path, seconds=5)
    with pytest.raises(InputError, match="cannot be opened"):
        fieldsense.predict(listening, "mic", tmp_path, force=True)
    assert len(rows(tmp_path)) == 19


def test_bench_times_every_sound_engine(recurrent):
    result = fieldsense.bench(recurrent, seconds=0.01)
    assert result.chunk_s == 0.2
    assert result.timings[0].engine == fieldsense.load(recurrent).engine
    assert len(result.timings) > 1


def test_a_model_runs_without_pytorch(listening, sounds, tmp_path):
    assert without_pytorch("predict", listening, sounds / "test", tmp_path)


def test_fine_tuning_carries_classes_over_by_name_and_never_reads_test(listening, sounds, tmp_path):
    data = shutil.copytree(sounds, tmp_path / "data")
    (data / "train/asphalt").rename(data / "train/tarmac")
    (data / "test/grass/0.wav").write_text("broken")
    record(tmp_path / "noise/fans/a.wav", rolling(None, 1))
    config = {
        "learning_rate": 1e-9,
        "noise": {"concentration": {"fans": 5}},
        "check_frames": 9,
        "device": "cpu",
    }
    made = on_one_engine(
        fieldsense.train,
        data,
        tmp_path / "m",
        start_from=listening,
        steps=1,
        config=config,
        noise=tmp_path / "noise",
    )
    assert (made.classes, made.clip_s, made.hop_s) == (("grass", "gravel", "tarmac"), 0.5, 0.25)
    before, after = (load_network(folder).classify.weight for folder in (listening, tmp_path / "m"))
    assert torch.allclose(after[:3], before[[0, 2, 3]], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "terranet"}, "Did you mean terrainnet"),
        ({"size": "64x64"}, "no --size"),
        ({"config": QUICK_SOUND | {"window": 3}}, "has no memory"),
        ({"config": QUICK_SOUND | {"hop_s": 2}}, "at most clip_s"),
        ({"config": QUICK_SOUND | {"clip_s": 3}}, "0.wav is too short"),
        ({"config": QUICK_SOUND | {"noise": {"concentration": {"hun": 2}}}}, "Did you mean hum"),
        ({"config": QUICK_SOUND, "noise": "absent"}, "not a folder of noise"),
    ],
)
def test_train_refuses_what_cannot_work(sounds, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        fieldsense.train(sounds, tmp_path / "m", steps=1, **options)


def test_the_tasks_are_not_mixed_up(listening, sounds, dataset, tmp_path):
    for call, cause in [
        (lambda: fieldsense.evaluate(listening, dataset), "Give a terrain data set"),
        (lambda: fieldsense.predict(listening, sounds, tmp_path, overlays=True), "--overlays does not apply"),
        (lambda: fieldsense.prune(listening, sounds, tmp_path / "m"), "is a terrain model"),
        (lambda: fieldsense.explain(listening, sounds), "is a terrain model"),
        (lambda: fieldsense.prepare(sounds, tmp_path / "m"), "is for terrain"),
        (lambda: fieldsense.train(dataset, tmp_path / "m", noise=sounds), "--noise is for terrain"),
        (lambda: fieldsense.train(dataset, tmp_path / "m", start_from=listening), "is a terrain model"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()


def test_the_command_line_prints_each_result(listening, sounds, tmp_path):
    for words, shown in [
        (["check", sounds, "--sheet", tmp_path / "sheet.png"], "8000 Hz"),
        (["evaluate", listening, sounds, "--no-degradations"], "Per recording"),
        (["bench", listening, "--engine", "onnxruntime"], "x real time"),
    ]:
        result = CliRunner().invoke(app, list(map(str, words)))
        assert (result.exit_code, shown in result.stdout) == (0, True), result.output


def test_the_world_has_every_surface_and_a_labelled_drive(tmp_path):
    audit = fieldsense.check(write_terrain(tmp_path / "w", recordings={"train": 1}), tmp_path / "sheet.png")
    assert (audit.synthetic, audit.errors, audit.warnings) == (True, [], [])
    assert [one.recordings for one in audit.splits["train"].values()] == [2] * 5
    end_s = float((tmp_path / "w/train/drive.txt").read_text().split()[-2])
    assert soundfile.info(tmp_path / "w/train/drive.flac").duration == end_s
