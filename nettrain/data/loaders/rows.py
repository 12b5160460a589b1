"""The loader for examples that are a file's own rows, or sequences of them."""

from dataclasses import replace

from nettrain.data.applying import LabelUse, ReadOptions, read_content, read_split, stream
from nettrain.data.dataset import Dataset, Split
from nettrain.data.encoding import Encoding
from nettrain.data.features.sightings import Sightings
from nettrain.data.fitting import fit_encoding
from nettrain.data.loaders.base import LoadOptions, source_of
from nettrain.data.settings import DataSettings, SplitName
from nettrain.data.source import Source
from nettrain.data.splits.pitfalls import warn_of_copies
from nettrain.data.training_file import TrainingFile
from nettrain.examples import Examples
from nettrain.notes import note

__all__ = ["load", "load_split", "read_split", "stream"]

HELD_OUT: tuple[SplitName, ...] = ("valid", "test")


def load(settings: DataSettings, options: LoadOptions) -> Dataset:
    encoding, stepwise, refit = options.earlier, options.stepwise, options.refit
    if encoding and settings.resize is None:
        settings = replace(settings, resize=encoding.reading.resize)
    file = TrainingFile.open(settings, options.goal, encoding, stepwise, refit)
    fitted = fit_encoding(file, settings, stepwise, encoding, options.new_labels)
    if refit and isinstance(valid := settings.valid, Source):
        file = file.also_training_on(*read_content(valid, fitted, _options(fitted, settings, weighted=True)))
        fitted = fit_encoding(file, settings, stepwise, encoding, options.new_labels)
        settings = replace(settings, valid=None)

    scored, train = _training_splits(file, fitted, settings, were_fitted=encoding is None)
    held_out: dict[SplitName, Split] = {
        name: _own_split(file, name, fitted) for name in file.rows if name != "train"
    }
    del file  # Another file may need its memory.
    for name in HELD_OUT:
        if isinstance(source := getattr(settings, name), Source):
            held_out[name] = _held_out_file(name, source, fitted, settings)
    warn_of_copies(scored, held_out)
    return Dataset(fitted, replace(train, is_refit=refit), held_out.get("valid"), held_out.get("test"))


def load_split(settings: DataSettings, encoding: Encoding, name: SplitName) -> Split:
    if isinstance(source := source_of(settings, name), Source) and name != "train":
        return _held_out_file(name, source, encoding, settings)
    file = TrainingFile.open(settings, encoding.goal, encoding, encoding.input.answers_each_step)
    return _own_split(file, name, encoding)


def _inputs(
    file: TrainingFile, name: SplitName, encoding: Encoding, were_fitted: bool
) -> tuple[Examples, Sightings]:
    sightings = Sightings(file.reader.name + (f" ({name} rows)" if name != "train" else ""), were_fitted)
    inputs = file.content.inputs(encoding, file.rows[name], sightings)
    sightings.blank_columns.clear()  # In a part of the training file, that is mere chance.
    sightings.report()
    return inputs, sightings


def _own_split(file: TrainingFile, name: SplitName, encoding: Encoding) -> Split:
    return _labelled(file, name, encoding, *_inputs(file, name, encoding, were_fitted=False))


def _labelled(
    file: TrainingFile, name: SplitName, encoding: Encoding, inputs: Examples, sightings: Sightings
) -> Split:
    content = file.content if name != "test" else replace(file.content, weights=None)
    split = Split.of(content, encoding, inputs, file.rows[name], sightings, is_held_out=name != "train")
    return replace(split, splitter=file.splitters[name])


def _training_splits(
    file: TrainingFile, encoding: Encoding, settings: DataSettings, were_fitted: bool
) -> tuple[Split, Split]:
    """The training rows as they would be scored, and as they are trained on."""
    inputs, sightings = _inputs(file, "train", encoding, were_fitted)
    changed = file.content.for_training(encoding, inputs, file.rows["train"], settings)
    train = _labelled(file, "train", encoding, changed, sightings)
    scored = replace(train, examples=replace(train.examples | inputs, scalings=inputs.scalings))
    if changed.scalings.keys() == inputs.scalings.keys():
        return scored, train
    # They differ only in when they are scaled.
    return scored, replace(train, known_fingerprint=scored.fingerprint)


def _held_out_file(name: SplitName, source: Source, encoding: Encoding, settings: DataSettings) -> Split:
    """Validation makes its choices by the rows' weights, where the file has any."""
    if source.weights and name == "test":
        note(f"{source.weights} is not used: test rows choose nothing, and their scores are not weighted.")
    return read_split(source, encoding, _options(encoding, settings, weighted=name == "valid"))


def _options(encoding: Encoding, settings: DataSettings, weighted: bool) -> ReadOptions:
    labels: LabelUse = "required" if encoding.target.is_learnt else "where given"
    return ReadOptions(labels, settings.residency, weighted)
