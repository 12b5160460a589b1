"""How `init` finds masks: in the label column, in a folder beside the pictures, or in an array."""

import re
from dataclasses import replace
from pathlib import Path

from nettrain.data.columns.names import column_of
from nettrain.data.readers import open_reader, open_table
from nettrain.data.readers.arrays import ArrayReader
from nettrain.data.readers.files.embedded import arrow_parts, byte_columns
from nettrain.data.readers.files.folders import has_metadata, image_files, subfolders
from nettrain.data.readers.files.pairing import masks_named
from nettrain.data.readers.files.recognition import IMAGE_SUFFIXES
from nettrain.data.readers.images.mask_pixels import looks_like_a_mask
from nettrain.data.readers.images.masks import read_masks
from nettrain.data.readers.images.reader import ImageReader
from nettrain.data.readers.rows import Reader
from nettrain.data.readers.shards import is_sharded
from nettrain.data.settings import DataSettings
from nettrain.data.source import Files, MaskFiles, Source
from nettrain.data.training_file import training_request
from nettrain.errors import DataError, InputError
from nettrain.notes import note, without_notes
from nettrain.recipes import segmentation
from nettrain.recipes.recipe import Keys
from nettrain.recipes.survey.file_columns import IMAGES, file_columns
from nettrain.recipes.survey.media import with_files
from nettrain.recipes.survey.surveying import Survey, Target
from nettrain.spec import Goal

_OF_MASKS = re.compile(r"mask|label|annot|(?<![a-z])(gt|seg|ann)(?![a-z])|segmentation|truth|trimap", re.I)
_SAMPLE = 8  # pictures, whose masks show whether a folder holds masks
_MOST_CLASSES = 160
_HELD_OUT = 0.1  # Each picture has many answers, so a few give a steady score.


def surveyed(
    settings: DataSettings, goal: Goal | None, has_gpu: bool, table: Reader | None
) -> tuple[DataSettings, Survey] | None:
    """None unless the labels are masks. `table` is the training file, if that is an open table."""
    if goal not in (None, "classes"):
        if settings.has_masks:
            raise InputError("--head: data.masks gives each pixel a class, so the head is softmax.")
        return None
    if not (settings := settings if settings.has_masks else _with_masks(settings, table)).has_masks:
        return None
    masks = settings.train.masks or settings.masks
    if isinstance(masks, MaskFiles) and not (settings.files or settings.train.files or _is_folder(settings)):
        settings = replace(settings, files=Files(_picture_column(settings, masks)))
    settings = with_files(settings, "masks")
    reader = open_reader(settings.train, replace(training_request(settings), shape=(1, 1, 1)))
    if isinstance(reader, ImageReader):
        settings = replace(settings, **segmentation.decoding(reader, settings, has_gpu))
    found = Survey([Target("masks", "each pixel has a class")], 0, is_table=False)
    return replace(settings, valid=settings.valid or _HELD_OUT), found


def _is_folder(settings: DataSettings) -> bool:
    return settings.train.path.is_dir() and not is_sharded(settings.train.path)


def _with_masks(settings: DataSettings, table: Reader | None) -> DataSettings:
    if _is_folder(settings) and not settings.label_keys:
        return _with_mask_folders(settings)
    may_name_masks = len(settings.label_keys) == 1 and (table or settings.files or settings.train.files)
    if not (settings.train.labels or may_name_masks) or settings.sequence or settings.tags:
        return settings
    try:
        with without_notes():
            table = table or open_table(settings.train, training_request(settings))
            if isinstance(table, ArrayReader):
                return replace(settings, masks=True) if _are_masks(settings, table) else settings
            table = getattr(table, "file_table", None) or table
            is_of_images = table.shape is None and _holds_images(settings, table)
    except DataError:  # Whatever reads it next says so, and knows more of what was meant.
        return settings
    if not is_of_images:
        return settings
    note(f"The label {settings.label!r} is an image for each row, so it is `data.masks`.")
    return replace(settings, label=None, masks=MaskFiles(settings.label_keys[0]))


def _are_masks(settings: DataSettings, table: ArrayReader) -> bool:
    """Raises DataError for labels that are no classes, or not one for each pixel."""
    if not table.label_array or len(table.label_array.shape) < 3 or table.label_array.width == 1:
        return False
    masks = read_masks(open_table(settings.train, training_request(replace(settings, masks=True))), None)
    return len(masks.values()) <= _MOST_CLASSES  # With more, they are probably pictures to give back.


def _holds_images(settings: DataSettings, table: Reader) -> bool:
    at = column_of(table, "label", settings.label_keys[0])
    if table.names[at] in byte_columns(arrow_parts(settings.train, table)):
        return file_columns(replace(settings, label=None), table).get(table.title(at)) is IMAGES
    first = None if at in table.lists else next(table.chunks({at}, {at}, whole=False), None)
    cells = list(filter(None, getattr(first.columns[at], "values", ()))) if first else []
    return bool(cells) and all(str(cell).lower().endswith(IMAGE_SUFFIXES) for cell in cells)


def _picture_column(settings: DataSettings, masks: MaskFiles) -> int | str:
    table = open_table(settings.train, training_request(settings))
    others = replace(settings, ignore=(*settings.ignore, *filter(None, [masks.column])))
    columns = [key for key, medium in file_columns(others, table).items() if medium is IMAGES]
    if len(columns) != 1:
        raise DataError(
            f"{table.name}: give the column of the pictures that the masks belong to as `data.files`."
        )
    note(f"Column {columns[0]!r} gives each row's picture, so it is `data.files`.")
    return columns[0]


def _with_mask_folders(settings: DataSettings) -> DataSettings:
    """Each split's folder may hold one of pictures and one of masks."""
    if has_metadata(settings.train.path) or not (train := _paired(settings, settings.train)):
        return settings
    note(f"{train[1].folder} has a mask for each picture of {train[0].path}, so it is `data.masks`.")
    settings = replace(settings, train=train[0], masks=train[1])
    for name in ("valid", "test"):
        if isinstance(source := getattr(settings, name), Source) and subfolders(source.path):
            own = _paired(settings, source)  # As in a competition, the test pictures may have no masks.
            keys: Keys = {name: own and replace(own[0], masks=own[1])}
            settings = replace(settings, **keys)
    return settings


def _paired(settings: DataSettings, source: Source) -> tuple[Source, MaskFiles] | None:
    inside = subfolders(source.path)
    for masks in (each for each in inside if _OF_MASKS.search(each.name)):
        for pictures in (each for each in inside if each != masks and _go_together(each, masks)):
            return replace(source, file=pictures), MaskFiles(folder=masks)
    return None


def _go_together(pictures: Path, masks: Path) -> bool:
    """Photos of faces may lie in the class folders mask and no_mask, so the files must also read as masks."""
    try:
        with without_notes():
            names = image_files(pictures, all_formats=True, fitted=True)
            pairs = [
                (name, mask) for name, mask in zip(names, masks_named(names, masks), strict=True) if mask
            ]
            return 2 * len(pairs) > len(names) and all(
                looks_like_a_mask(masks / mask) for _, mask in pairs[:_SAMPLE]
            )
    except DataError:
        return False
