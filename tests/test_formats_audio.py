import numpy as np
import pytest
from tiny_sounds import RATE, record, rolling

from fieldsense.errors import InputError
from fieldsense.formats.audio import audio_info, read_blocks, read_part
from fieldsense.formats.label_tracks import read_track


def whole(path):
    return np.concatenate(list(read_blocks(path)))


@pytest.mark.parametrize(
    ("name", "subtype", "error"),
    [
        ("a.wav", "PCM_U8", 0.01),
        ("a.WAV", "PCM_24", 1e-6),
        ("a.wav", "DOUBLE", 1e-7),
        ("a.flac", "PCM_16", 1e-4),
        ("a.ogg", "VORBIS", 0.03),
        ("a.mp3", None, 0.06),
    ],
)
def test_a_file_of_several_blocks_reads_as_it_was_written(tmp_path, name, subtype, error):
    time = np.arange(300_000) / 22050
    sound = 0.4 * np.stack([np.sin(2000 * time), np.sin(3100 * time)], axis=1)
    path = record(tmp_path / name, sound, 22050, subtype=subtype)
    assert (audio_info(path).rate, audio_info(path).channels) == (22050, 2)
    assert np.abs(whole(path) - sound)[2000:-2000].max() < error
    assert np.abs(read_part(path, 100_000, 5000) - sound[100_000:105_000]).max() < error


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3"])
@pytest.mark.parametrize(("kept", "cause"), [(0, "empty"), (0.0002, "truncated"), (0.6, "truncated")])
def test_a_file_that_breaks_off_is_named(tmp_path, suffix, kept, cause):
    path = record(tmp_path / f"cut.{suffix}", np.random.default_rng(0).normal(0, 0.1, 30 * RATE))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"cut.{suffix} is {cause}"):
        whole(path)


@pytest.mark.parametrize("suffix", ["wav", "ogg", "mp3"])
def test_sound_past_the_stated_length_is_not_dropped_in_silence(tmp_path, suffix):
    path = record(tmp_path / f"a.{suffix}", np.random.default_rng(0).normal(0, 0.1, 30 * RATE))
    content = path.read_bytes()
    path.write_bytes(content + content[44 * (suffix == "wav") :])
    with pytest.raises(InputError, match="more sound than its header says"):
        whole(path)


def test_an_mp3_that_states_no_length_is_counted(tmp_path):
    options = {"bitrate_mode": "CONSTANT", "compression_level": 0.5}
    path = record(tmp_path / "a.mp3", rolling("grass", 3, rate=48000), 48000, **options)
    tag = b"ID3\3\0\0\0\3\0\0" + bytes(3 * 2**14)
    path.write_bytes(tag + path.read_bytes().replace(b"Info", bytes(4), 1))
    assert audio_info(path).seconds == pytest.approx(3, abs=0.1)


def test_a_header_without_samples_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no sound"):
        whole(record(tmp_path / "a.wav", np.zeros(0)))


def test_a_wav_that_was_written_to_a_pipe_is_whole(tmp_path):
    path = record(tmp_path / "a.wav", rolling("grass", 1))
    content = bytearray(path.read_bytes())
    content[4:8] = content[40:44] = b"\xff\xff\xff\x7f"
    path.write_bytes(content)
    assert len(whole(path)) == RATE


@pytest.mark.parametrize(
    "text",
    [
        "0.000000\t4.500000\tlong grass\n4.500000\t70.000000\tgravel\n",
        "0,000000\t4,500000\tlong grass\r\n\\\t100.0\t900.0\r\n4,500000\t70,000000\tgravel\r\n",
        "\ufeffStart,End,Label\r\n0,4.5,long grass\r\n\r\n,,\r\n4.5,70,gravel",
        'Drive 3, forest\n\nstart (s);end (s);label;\n4,5;70;"gravel";\n0;4,5; long grass ;\n',
        "Drive of 3 May\n0, 4.5, long grass\n4.5, 70, gravel\n",
        "label,notes,end_s,start_s\nlong grass,wet,4.5,0\ngravel,,70,4.5\n",
        "#,Name,Start,End,Length\nR1,long grass,-0.000,4.5,4.5\nR2,gravel,4.5,70,65.5\n",
        "0 4.5 long grass\n4.5  70 gravel\n",
        "sep=;\n0:00;0:04.5;long grass\n00:00:04.5;1:10;gravel\n",
        "# by ear\n0|4.5|long grass\r4.5|7e1|gravel\r",
    ],
)
def test_a_track_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    assert [label[:3] for label in read_track(tmp_path / "a.csv")] == [
        (0, 4.5, "long grass"),
        (4.5, 70, "gravel"),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0s,2s,grass\n2,4,gravel\n", "line 1 should hold"),
        ("O.0\t2\tgrass\n2\t4\tgravel\n", "line 1 should hold"),
        ("start,end,label\nzero,two,grass\n2,4,gravel\n", "line 2 should hold"),
        ("startMs,endMs,label\n0,4,grass\n", "times in ms"),
        ("0,4,grass\n4,x,gravel\n", "line 2 should hold"),
        ("0,x,grass\n4,8,gravel\n", "line 1 should hold"),
        ("-1,4,grass\n4,8,gravel\n", "line 1 should hold"),
        ("3\t2\tgrass\n", "ends before"),
        ("0,5,4,5,grass\n", "5 columns"),
        ("start_ms,end_ms,label\n0,4,grass\n", "times in ms"),
        ("start,duration,label\n0,4,grass\n", "durations"),
    ],
)
def test_an_ambiguous_track_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_track(tmp_path / "a.csv")
