"""What `nettrain init` writes for sounds."""

import numpy as np
import pytest

from nettrain.config import load_config
from nettrain.data.readers.rows import Words
from nettrain.tasks.init.sounds import are_transcripts
from tests.commands.running import nettrain, refusal, train
from tests.speech.sounds import RATE, folder, save, spoken, table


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
    assert "only for sounds" in refusal("init", "said.csv", "--label", "text", "--head", "ctc")
