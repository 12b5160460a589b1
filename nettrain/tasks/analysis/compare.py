"""Several models' losses on the same rows, with an interval for each one's difference from the best."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nettrain.backends import Backend, Device
from nettrain.data import Data, Split
from nettrain.data.readers.rows import Indices
from nettrain.data.source import Source
from nettrain.data.source_file import SourceFile
from nettrain.engine import Scorer
from nettrain.errors import DataError, InputError
from nettrain.notes import each_note_once, note, warn
from nettrain.storage.formats import Json
from nettrain.storage.model import Model
from nettrain.tasks.analysis.answers import Answers
from nettrain.tasks.analysis.intervals import LEAST_GROUPS, Jackknife
from nettrain.tasks.analysis.learnt_rows import is_same_file, unlearnt_rows
from nettrain.tasks.evaluate import for_held_out, held_out
from nettrain.tasks.prepare import as_configured, inference_engine

GIVE_DATA = "Give rows that none of them was trained on, with --data FILE."


class Candidate(NamedTuple):
    name: str
    model: Model
    data: Data | None = None  # The same rows for all. Without any, their held-out rows.


@dataclass(frozen=True)
class _Results:
    """One model's, with an item for each answer."""

    keys: Indices  # Equal for two models' answers to the same row.
    places: Indices  # of its example in the file
    losses: NDArray[np.float64]  # with a column for each head
    labels: NDArray[Any]  # with a column for each label

    def at(self, keys: Indices) -> "_Results":
        order = np.argsort(self.keys)
        rows = order[np.searchsorted(self.keys[order], keys)]
        return _Results(*(values[rows] for values in vars(self).values()))


def compare(candidates: Sequence[Candidate], device: Device | Backend = "auto") -> list[Json]:
    """The best first. Every model is scored on the rows that none of them has learnt."""
    with each_note_once():
        _check_comparable(candidates)
        if candidates[0].data is None:
            candidates, files = _held_out(candidates)
        else:
            files = [as_configured(each.model, each.data) for each in candidates]
        results = _paired(
            candidates, [_results(*each, device) for each in zip(candidates, files, strict=True)]
        )
        groups = _groups(candidates, files, results[0].places)
    network = candidates[0].model.network
    from_mean = partial(network.supervised.loss_from_mean, target=network.target)
    scored = [
        (c.name, Jackknife(r.losses.T, groups, from_mean)) for c, r in zip(candidates, results, strict=True)
    ]
    scored.sort(key=lambda each: each[1].loss)
    best, items = scored[0][1], []
    for name, own in scored:
        low, high = own.interval(best) or (None, None)
        items.append(
            {"model": name, "loss": own.loss, "difference": own.loss - best.loss, "low": low, "high": high}
        )
    return items


def _check_comparable(candidates: Sequence[Candidate]) -> None:
    for name, model, _ in candidates:
        model.network.head.check({"compare": True}, InputError)
        if (head := model.network.head).scored_by_neighbors:
            raise InputError(
                f"{name} cannot be compared: its head, {head.kind}, has no loss on held-out rows."
            )
    first, *others = candidates
    ours, network = (
        first.model.network.supervised.loss_definition(first.model.network.target),
        first.model.network,
    )
    for name, model, _ in others:
        theirs = model.network.supervised.loss_definition(model.network.target)
        if theirs != ours:
            what = (
                next(key for key in ours if theirs.get(key) != ours[key]) if ours.keys() & theirs else "heads"
            )
            losses = (each.head.loss_name(each.target) for each in (network, model.network))
            raise InputError(
                f"{first.name} and {name} cannot be compared: they have different {what}. "
                f"Their losses are {' and '.join(losses)}.\nScore each with `nettrain eval`."
            )


def _held_out(candidates: Sequence[Candidate]) -> tuple[list[Candidate], list[Data]]:
    """The models that `eval` would score, and the file that their held-out rows lie in."""
    found, files = list[Candidate](), list[Data]()
    for name, model, _ in candidates:
        try:
            model = for_held_out(model)
        except InputError as error:
            raise InputError(f"{name}: {str(error).splitlines()[0]}\n{GIVE_DATA}") from None
        data = model.config.data
        if (held := data.test or data.valid) is None and not model.config.train.folds:
            raise InputError(f"{name} has no data.test, data.valid or train.folds.\n{GIVE_DATA}")
        found.append(Candidate(name, model, held if isinstance(held, Source) else None))
        files.append(held if isinstance(held, Source) else data.train)
        first = found[0]
        if not is_same_file(files[0], files[-1]):
            raise InputError(
                f"{first.name} holds out rows of {files[0].path}, and {name} rows of {files[-1].path}.\n"
                + GIVE_DATA
            )
        for key in ("group", "time") if first.data is None else ():
            if getattr(data, key) != getattr(first.model.config.data, key):
                raise InputError(
                    f"{first.name} and {name} differ in data.{key}, so one's held-out rows may be easier "
                    f"for it than new rows are.\n{GIVE_DATA}"
                )
    return found, files


def _results(candidate: Candidate, file: Data, device: Device | Backend) -> _Results:
    name, model, data = candidate
    if data is not None:
        splits = unlearnt_rows(name, model, file)
    else:
        splits = [rows.split] if (rows := held_out(model)) else []
    if not splits:
        raise DataError(
            f"{name} was trained on all of these rows, so their loss would flatter it.\n"
            "Give new rows, or leave --data out to compare the models on the rows that they held out."
        )
    engine = inference_engine(model, device)

    def of_split(split: Split) -> tuple[NDArray[Any], ...]:
        (scorer := Scorer(engine, split.examples, (1,), by_row=True)).score()
        if data is not None and "folds" in split.examples:
            note(f"{name} was trained on {split.rows:,} of the rows, and answers them out of fold.")
        answers, losses = Answers.of(split), scorer.row_losses()
        keys, labels = answers.places, answers.labels() if model.network.head.learns_labels else {}
        if answers.steps is not None:  # Windows of running text may differ in length, and its tokens do not.
            keys = keys << 32 | answers.steps if split.provenance.lengths is None else answers.file_rows
        columns = [np.zeros(len(keys), object), *(labels[key] for key in sorted(labels))]
        return (
            keys,
            answers.places,
            np.column_stack([losses[key] for key in sorted(losses)]),
            np.column_stack(columns),
        )

    return _Results(*map(np.concatenate, zip(*map(of_split, splits), strict=True)))


def _paired(candidates: Sequence[Candidate], results: list[_Results]) -> list[_Results]:
    """Cuts the results to the rows that all the models can be scored on, in one order."""
    keys = reduce(np.intersect1d, (each.keys[~np.isinf(each.losses).any(axis=1)] for each in results))
    if len(keys) < 2:
        raise DataError(
            f"{' and '.join(each.name for each in candidates)} have no held-out rows in common.\n{GIVE_DATA}"
        )
    results = [each.at(np.sort(keys)) for each in results]
    for candidate, own in zip(candidates, results, strict=True):
        if not _are_equal(own.labels, results[0].labels):
            raise InputError(
                f"{candidates[0].name} and {candidate.name} cannot be compared: they read different "
                "labels from the same rows.\nCheck data.label and data.label_map."
            )
    note(f"Comparing on the {len(keys):,} labelled rows that no model answers from having learnt them.")
    return results


def _are_equal(labels: NDArray[Any], others: NDArray[Any]) -> bool:
    """Numbers that were read under a log differ by rounding, and a missing one is NaN."""
    return labels.shape == others.shape and all(
        np.allclose(ours.astype(float), theirs.astype(float), 1e-9, 1e-12, equal_nan=True)
        if isinstance(ours[0], float)
        else np.array_equal(ours, theirs)
        for ours, theirs in zip(labels.T, others.T, strict=True)
    )


def _groups(candidates: Sequence[Candidate], files: list[Data], places: Indices) -> Indices:
    """The rows of a group, like the steps of a sequence, are alike, so they vary together by chance."""
    found = [places]
    for (name, model, _), file in zip(candidates, files, strict=True):
        if (key := model.config.data.group) is not None:
            try:
                found.append(SourceFile(file, model.encoding).groups(key)[places])
            except DataError:
                warn(f"These rows lack {name}'s data.group, {key!r}, so the intervals may be too narrow.")
    groups = min((np.unique(each, return_inverse=True)[1] for each in found), key=np.max)
    if groups.max() + 1 < LEAST_GROUPS:
        note(f"An interval needs at least {LEAST_GROUPS} rows or groups, and there are {groups.max() + 1}.")
    return groups
