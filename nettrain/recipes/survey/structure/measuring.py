"""Puts the measurements in order, since each clears the way for the next."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from nettrain.data.keys import ColumnKey
from nettrain.data.readers.rows import Words
from nettrain.data.settings import DataSettings
from nettrain.data.source import Source
from nettrain.recipes.survey.structure import subjects
from nettrain.recipes.survey.structure.codes import find_codes
from nettrain.recipes.survey.structure.sample import Sample
from nettrain.recipes.survey.structure.time import find_time
from nettrain.recipes.survey.structure.words import text_helps

ONE_LABEL = "share one label"
LEAST_ROWS = 30
ROWS_TO_JUDGE_TEXT = 200  # From fewer, the cheap model learns too little of the words.


@dataclass
class Structure:
    group: ColumnKey | None = None
    why_group: str = ""
    hide_group: bool = False  # Its values will be new, so there is nothing to learn from them.
    time: ColumnKey | None = None
    codes: list[ColumnKey] = field(default_factory=list)
    idle_texts: list[ColumnKey] = field(default_factory=list)  # They say too little about the label.

    def joined(self, other: "Structure") -> "Structure":
        """Joins the structures that were found for two labels.

        What ties the rows for either must shape the split.
        """
        grouped = self if self.group else other
        codes = [key for key in dict.fromkeys(self.codes + other.codes) if key != grouped.group]
        idle_texts = [key for key in self.idle_texts if key in other.idle_texts]
        return replace(grouped, time=self.time or other.time, codes=codes, idle_texts=idle_texts)


def measure(
    sample: Sample, texts: dict[ColumnKey, Words], settings: DataSettings, keep: Collection[str]
) -> Structure:
    """What the user has set stays as it is, and the columns in `keep` stay inputs."""
    found = Structure()
    if len(sample.rows) < LEAST_ROWS or not sample.columns:
        return found
    distinct = sample.without_copies()
    # Where most rows are copies, that is because the columns have few values.
    units = sample = distinct if 2 * len(distinct.rows) >= len(sample.rows) else sample
    subject, why = subjects.sharing_one_label(sample), ONE_LABEL
    if subject:  # Whatever is constant within a subject would otherwise seem to tell the label.
        units = sample.one_row_of_each(subject.codes)
        units = replace(units, columns=[column for column in units.columns if column.key != subject.key])
    if len(units.rows) >= LEAST_ROWS:
        for column in find_codes(units):
            found.codes.append(column.key)
            units = units.changed(column, replace(column, kind="category"))
        if _may_choose_time(settings) and (time := find_time(units)):
            found.time = time.key
    if len(units.rows) >= ROWS_TO_JUDGE_TEXT:
        found.idle_texts = [key for key, cells in texts.items() if not text_helps(units, cells)]
    # Series of slow numbers are near copies too, but their later rows are what is to be predicted.
    if not (subject or found.time or settings.time):
        subject, why = subjects.of_near_copies(sample), "are near copies"
    if subject and settings.group in (None, subject.key):
        found.group, found.why_group = subject.key, why
        found.codes = [key for key in found.codes if key != subject.key]
        has_other_inputs = bool(texts or set(sample.inputs) - {subject})
        found.hide_group = has_other_inputs and subject.key not in {*keep, *texts}
        found.hide_group &= not subjects.is_also_a_quantity(sample, subject)
    return found


def measure_beside_media(sample: Sample, settings: DataSettings) -> Structure:
    """Columns beside images, sounds or sequences say too little of the rows for anything but subjects."""
    if settings.group is not None or not (subject := subjects.sharing_one_label(sample)):
        return Structure()
    return Structure(subject.key, ONE_LABEL, subject.is_input and subject.kind == "category")


def _may_choose_time(settings: DataSettings) -> bool:
    return settings.time is None and settings.split != "last" and not isinstance(settings.valid, Source)
