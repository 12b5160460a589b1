"""What `nettrain init` writes for sounds."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soxr

from nettrain.config import load_config
from nettrain.data.readers.rows import Words
from nettrain.data.source import Files
from nettrain.recipes.sounds import are_transcripts
from tests.commands.running import nettrain, refusal, score, train
from tests.speech.sounds import RATE, folder, save, sentences, spoken, table


def written(*arguments):
    nettrain("init", *arguments, "-o", "net.yaml")
    return load_config("net.yaml")


def test_a_folder_gets_a_classifier_that_a_long_sound_does_not_slow():
    folder(each=12)
    save("sounds/low/long.wav", spoken("low " * 9))
    config = written("sounds")
    assert (config.head.kind, config.data.audio.rate, config.data.window) == ("softmax", RATE, 28)
    assert train("train.epochs=1")["train"]["rows"] == 25


@pytest.mark.parametrize(("speech", "unit", "strides"), [(True, "words", 2), (False, "characters", 0)])
def test_transcripts_get_ctc_with_the_strides_that_they_leave_room_for(speech, unit, strides):
    texts = [" ".join(np.where(list(map(int, f"{row:b}")), "high", "low")) for row in range(2, 26)]
    table(texts, labels=texts if speech else [f"{text} {row}" for row, text in enumerate(texts)])
    config = written("said.csv", "--label", "text", "data.files=file")
    assert (config.head.kind, config.data.label_tokens, config.data.window) == ("ctc", unit, None)
    assert sum(getattr(entry.layer, "stride", 1) == 2 for entry in config.network) == strides


def test_numbers_and_repeated_names_are_no_transcripts():
    assert not are_transcripts(Words.of(f"{row / 7}" for row in range(99)))
    assert not are_transcripts(Words.of(f"bird {row % 30}" for row in range(300)))


def test_a_plain_table_gets_no_ctc():
    table(["low", "high"])
    assert "only for sounds" in refusal(
        "init", "said.csv", "--label", "text", "--head", "ctc", "data.id=[file]"
    )


@pytest.mark.parametrize("votes", [1, 3], ids=["alone", "beside a column"])
def test_a_column_of_paths_is_found_with_its_folder_and_its_stretches(votes):
    rows = []
    for number in range(10):
        sound = spoken("low high")
        save(f"corpus/clips/{number}.wav", sound + np.random.default_rng(number).normal(0, 0.01, len(sound)))
        rows += [
            {
                "path": f"{number}.wav",
                "votes": number % votes,
                "offset": at * 0.12,
                "duration": 0.12,
                "y": word,
            }
            for at, word in enumerate(["low", "high"])
        ]
    Path("corpus/m.jsonl").write_text("\n".join(map(json.dumps, rows)))
    settings = written("corpus/m.jsonl", "--label", "y").data
    files = settings.files if votes == 1 else settings.inputs["path"].files
    assert (files, settings.group) == (Files("path", "clips", "offset", duration="duration"), "path")
    assert train("train.epochs=1", "data.test=0.2")["test"]["rows"] == 4


@pytest.mark.parametrize(("start", "end"), [(30, 40), (0, 0.12)], ids=["in the source", "whole"])
def test_times_of_clips_that_are_cut_already_are_no_stretches(start, end):
    rows = (
        f"{save(f'{row}.wav', spoken(word))},{start},{end},{word}"
        for row, word in enumerate(["low", "high"] * 5)
    )
    Path("t.csv").write_text("\n".join(["clip,start,end,y", *rows]))
    assert written("t.csv", "--label", "y").data.files == Files("clip")


def test_names_of_files_that_are_not_there_stay_a_column():
    Path("t.csv").write_text("clip,x,y\n" + "".join(f"{row}.wav,{row % 7},{row % 2}\n" for row in range(30)))
    assert written("t.csv", "--label", "y").data.files is None


def test_bytes_in_parquet_are_found():
    clips = [
        {"bytes": Path(save("a.wav", spoken(text))).read_bytes(), "path": None} for text in sentences(12)
    ]
    pq.write_table(pa.table({"audio": clips, "y": ["a", "b"] * 6}), "t.parquet")
    assert written("t.parquet", "--label", "y").data.files == Files("audio")


def test_labels_beside_the_sounds_outrank_the_subfolders():
    for split in ("train", "test"):
        rows = [
            (save(f"city/{split}/{row}.wav", spoken(word)), word)
            for row, word in enumerate(["low", "high"] * 5)
        ]
        Path(f"city/{split}/metadata.csv").write_text(
            "file_name,kind\n" + "".join(f"{Path(p).name},{w}\n" for p, w in rows)
        )
    assert "'kind'. Give the one to predict as --label" in refusal("init", "city")
    assert written("city", "--label", "kind").data.files == Files("file_name")
    assert train("train.epochs=1")["test"]["rows"] == 10


def test_librispeech_gets_a_transcriber_that_is_scored_on_new_speakers():
    for row, text in enumerate(sentences(12)):
        save(f"dev/{row // 2}/{row}/{(chapter := f'{row // 2}-{row}')}-0000.flac", spoken(text, seconds=0.2))
        Path(f"dev/{row // 2}/{row}/{chapter}.trans.txt").write_text(f"{chapter}-0000 {text.upper()}\n")
    config = written("dev")
    assert (config.head.kind, config.data.label, config.data.group) == ("ctc", "text", "speaker")


def test_the_same_sounds_get_the_same_answers_in_another_codec_or_rate():
    random, time = np.random.default_rng(0), np.arange(11_025) / 44_100
    for name, pitch in {"low": 400, "high": 2000}.items():
        for take in range(6):
            tone = 0.3 * np.hanning(len(time)) * np.sin(2 * np.pi * (pitch + 9 * take) * time)
            samples = tone + random.normal(0, 0.002, len(time))
            save(f"wav/{name}/{take}.wav", samples, 44_100)
            save(f"mp3/{name}/{take}.mp3", samples, 44_100, bitrate_mode="CONSTANT", compression_level=0.9)
            save(f"phone/{name}/{take}.wav", soxr.resample(samples, 44_100, 8000), 8000)
    for trained, others in {"mp3": ["wav", "phone"], "wav": ["mp3", "phone"]}.items():
        Path("net.yaml").unlink(missing_ok=True)
        written(trained, "--effort", "quick")
        train("train.epochs=40", out=f"of-{trained}")
        assert [score(f"of-{trained}", other)["mistakes"]["1"] for other in others] == [0, 0]


def test_sounds_with_numbers_as_targets_keep_their_loudness_and_their_length():
    sounds = [spoken("low " * (9 if row == 0 else 1)) * (row + 1) / 30 for row in range(30)]
    rows = (f"{save(f'{row}.wav', each)},{each.max():.3f}" for row, each in enumerate(sounds))
    Path("t.csv").write_text("\n".join(["clip,peak", *rows]))
    settings = written("t.csv", "--label", "peak").data
    assert (settings.audio.normalize, settings.window, settings.augment) == (False, None, None)


@pytest.mark.parametrize(("label", "group"), [("word", "client_id"), ("name", None)])
def test_a_speaker_stays_in_one_split_unless_speakers_are_the_classes(label, group):
    words = enumerate(["low", "high"] * 12)
    rows = (f"{save(f'{row}.wav', spoken(word))},{word},s{row // 4},n{row // 4}" for row, word in words)
    Path("t.csv").write_text("\n".join(["clip,word,client_id,name", *rows]))
    assert written("t.csv", "--label", label).data.group == group
