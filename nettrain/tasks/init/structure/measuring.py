"""Puts the measurements in order, since each clears the way for the next."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from nettrain.data.keys import ColumnKey
from nettrain.data.readers.rows import Words
from nettrain.data.settings import DataSettings
from nettrain.tasks.init.structure import subjects
from nettrain.tasks.init.structure.codes import find_codes
from nettrain.tasks.init.structure.sample import Sample
from nettrain.tasks.init.structure.time import find_time
from nettrain.tasks.init.structure.words import text_helps

LEAST_ROWS = 30


@dataclass
class Structure:
    group: ColumnKey | None = None
    why_group: str = ""
    hide_group: bool = False  # Its values will be new, so there is nothing to learn from them.
    time: ColumnKey | None = None
    codes: list[ColumnKey] = field(default_factory=list)
    idle_texts: list[ColumnKey] = field(default_factory=list)  # They say too little about the label.


def measure(
    sample: Sample, texts: dict[ColumnKey, Words], settings: DataSettings, keep: Collection[str]
) -> Structure:
    """What the user has set stays as it is, and the columns in `keep` stay inputs."""
    found = Structure()
    if len(sample.rows) < LEAST_ROWS or not sample.columns:
        return found
    may_group = settings.group is None
    may_order = settings.time is None and settings.split != "last"
    may_order &= settings.valid is None or isinstance(settings.valid, float)
    distinct = sample.without_copies()
    # Where most rows are copies, that is because the columns have few values.
    sample = distinct if 2 * len(distinct.rows) >= len(sample.rows) else sample
    subject = subjects.sharing_one_label(sample) if may_group else None
    found.why_group = "share one label"
    units = sample
    if subject:  # Whatever is constant within a subject would otherwise seem to tell the label.
        units = sample.one_row_of_each(subject.codes)
        units = replace(units, columns=[column for column in units.columns if column.key != subject.key])
    if len(units.rows) >= LEAST_ROWS:
        for column in find_codes(units):
            found.codes.append(column.key)
            units = units.changed(column, replace(column, kind="category"))
        if may_order and (time := find_time(units)):
            found.time = time.key
    # Series of slow numbers are near copies too, and their later rows are what is to be predicted.
    if may_group and not subject and found.time is None and settings.time is None:
        subject, found.why_group = subjects.of_near_copies(sample), "are near copies"
    if subject:
        found.group = subject.key
        found.hide_group = (
            subject.key not in {*keep, *texts}
            and bool(texts or set(sample.inputs) - {subject})
            and not subjects.is_also_a_quantity(sample, subject)
        )
        found.codes = [key for key in found.codes if key != subject.key]
    if len(units.rows) >= 200:  # In fewer, the cheap model learns too little from words to judge them.
        found.idle_texts = [key for key, cells in texts.items() if not text_helps(units, cells)]
    return found
