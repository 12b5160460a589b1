"""Turns what the survey found into `data` keys, and tells the user why."""

from dataclasses import replace

from nettrain.data.keys import ColumnKey
from nettrain.data.settings import DataSettings
from nettrain.notes import note, warn
from nettrain.recipes import series
from nettrain.recipes.recipe import held_out_share
from nettrain.recipes.survey.surveying import Survey


def completed(settings: DataSettings, found: Survey) -> DataSettings:
    """A table is validated by folds, so none of its rows are held out."""
    few_sequences = found.is_sequence and series.too_few_to_hold_out(found.labelled_rows, found.stepwise)
    holds_out = found.labelled_rows and not found.is_table and not few_sequences
    structure, ids = found.structure, (*settings.id, *_ids(found))
    ignored = [
        *found.columns.rare,
        *found.columns.recodings,
        *structure.idle_texts,
        *([structure.group] if structure.hide_group else []),
    ]
    return replace(
        settings,
        valid=settings.valid or (held_out_share(found.labelled_rows) if holds_out else None),
        label_tokens=settings.label_tokens or found.label_tokens,
        group=settings.group or structure.group,
        time=settings.time or structure.time,
        id=ids,
        ignore=(*settings.ignore, *(key for key in dict.fromkeys(ignored) if key and key not in ids)),
        categorical=(*settings.categorical, *(key for key in structure.codes if key not in ignored)),
        text=(*settings.text, *_texts(found)),
    )


def has_columns(settings: DataSettings, found: Survey) -> bool:
    """Whether any of the table's own columns will be learnt from."""
    chosen = completed(settings, found)
    return bool(chosen.text or set(found.columns.inputs) - set(chosen.ignore))


def _ids(found: Survey) -> list[ColumnKey]:
    return [key for key in found.columns.ids if key != found.structure.time]


def _texts(found: Survey) -> list[ColumnKey]:
    return [key for key in found.columns.texts if key not in found.structure.idle_texts]


def explain(found: Survey) -> None:
    _explain_columns(found)
    structure = found.structure
    if structure.group:
        note(
            f"Rows with the same {structure.group!r} {structure.why_group}, so it is under `group`: they "
            "stay in one fold, and the scores are for new ones."
            + (" It is not learnt from." if structure.hide_group else "")
        )
    if structure.time:
        note(
            f"Rows that are near in {structure.time!r} share what the other columns and a smooth trend do "
            "not explain, so it is under `time`: the scores are for later rows than a network learnt from. "
            "With `refit`, the model then learns from the latest rows too."
        )
    for key in structure.codes:
        note(f"The values of column {key!r} tell more than their order does, so it is under `categorical`.")


def _explain_columns(found: Survey) -> None:
    columns, ids, texts = found.columns, _ids(found), _texts(found)
    for key in texts:
        also = (
            " It differs on every row, so it is under `id` too, and copied to predictions."
            if key in ids
            else ""
        )
        note(f"Column {key!r} holds free text, so it is under `text`: learnt from by its words.{also}")
    for key in found.structure.idle_texts:
        note(
            f"The words of column {key!r} add little to the other columns, so it is not learnt from. "
            "To use them, list it under `data.text`."
        )
    for key in (key for key in ids if key not in texts):
        note(
            f"Column {key!r} differs on every row, so it is under `id`: copied to predictions, "
            "not learnt from."
        )
    for key in columns.rare:
        note(f"Most values of column {key!r} occur only once, so it is under `ignore`.")
    for key in columns.giveaways:
        if key in columns.recodings:
            note(f"Column {key!r} is the label by another name, so it is under `ignore`.")
        elif key != found.structure.group:
            warn(
                f"Column {key!r} alone gives the label away. If it will not be known when you predict, "
                "put it under `data.ignore`."
            )
