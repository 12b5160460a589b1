"""Formats that are not read, known by how they start so that the refusal can name them."""

import re

FORMATS = (
    "nettrain reads CSV, TSV and space-aligned text, JSON Lines, workbooks, Parquet, NPY, IDX, LIBSVM, "
    "ARFF, fastText and CoNLL, packed or not, and folders of images, sounds or texts."
)
_AS_TABLE = "Save it as CSV or Parquet."
_UNPACK = "Unpack it, and give the file or folder that holds the data."
_AS_IMAGE = "Convert it to PNG or JPEG."

# How a file starts, what it then is, and what to do with it.
_SIGNATURES = (
    (rb".{257}ustar[\0 ]", "a tar archive", _UNPACK),
    (rb"7z\xbc\xaf\x27\x1c", "a 7z archive", _UNPACK),
    (rb"Rar!\x1a\x07", "a RAR archive", _UNPACK),
    (rb"\x04\x22\x4d\x18", "packed with LZ4", _UNPACK),
    (rb"\x1f\x9d", "packed with Unix compress", _UNPACK),
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file", "Save it as CSV or NPY."),
    (rb"\x89HDF\r\n", "an HDF5 file", "Save it as Parquet or NPY."),
    (rb"CDF[\x01\x02\x05]", "a NetCDF file", "Save it as Parquet or NPY."),
    (rb"SQLite format 3\0", "an SQLite database", "Export the table as CSV."),
    (rb".{8}DUCK[^ -~]", "a DuckDB database", "Export the table as CSV or Parquet."),
    (rb"ARROW1\0|FEA1\0", "a Feather (Arrow IPC) file", _AS_TABLE),
    (rb"ORC[\0-\x08\n\x11].*[\0-\x08]", "an ORC file", _AS_TABLE),
    (rb"Obj\x01", "an Avro file", _AS_TABLE),
    (rb"\x80[\x02-\x05]", "a Python pickle, which is never loaded", _AS_TABLE),
    (rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]", "an R data file", _AS_TABLE),
    (rb"\$FL[23]@", "an SPSS file", _AS_TABLE),
    (rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0", "a Stata file", _AS_TABLE),
    (rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}", "a SAS file", _AS_TABLE),
    (rb"%PDF-", "a PDF document", "Give the table itself, as CSV."),
    (rb"#!AMR|0&\xb2u\x8ef\xcf\x11", "an AMR or WMA sound", "Convert it to WAV or FLAC."),
    (rb"\0.{3}ftyp(hei[cx]|mif1)", "an HEIC image", _AS_IMAGE),
    (rb".{128}DICM\x02\0", "a DICOM image", _AS_IMAGE),
    (rb"%%MatrixMarket ", "a Matrix Market file", "Save it as LIBSVM or NPY."),
    (rb"version https://git-lfs", "a Git LFS pointer, not the data", "Run `git lfs pull`."),
)
# The same for text, from its first lines that are not comments.
_OPENINGS = (
    (r"\s*(<!doctype html|<html|<table)", "a web page", "Download the data file itself, not its page."),
    (r"<\?xml|<!doctype", "an XML document", _AS_TABLE),
    (r"""\{\s*"|\[\s*[\[{]""", "a JSON document", "Save it as JSON Lines, with one object on each line."),
    (r"(\[[^][]*\],?\n)+\Z", "a JSON array on each line", "Save each row as an object, or save CSV."),
    (r"(.*\n)*\d+(,\d+)+ \d+:[-.\d]+ \d+:", "LIBSVM with several labels a row", _AS_TABLE),
    (r"((\d+\s+)?\|[A-Za-z]\w* +[-+.\d].*\n)+\Z", "in CNTK's text format", _AS_TABLE),
)


def foreign_bytes(start: bytes) -> str | None:
    """What a file that starts so is, and the cure, as the end of a sentence and another."""
    found = (
        f"it is {name}. {cure}" for magic, name, cure in _SIGNATURES if re.match(magic, start, re.DOTALL)
    )
    return next(found, None)


def is_foreign_medium(start: bytes) -> bool:
    """Whether it is an image or a sound, of a kind that is not read."""
    media = (magic for magic, name, _ in _SIGNATURES if name.endswith((" image", " sound")))
    return any(re.match(magic, start, re.DOTALL) for magic in media)


def foreign_text(lines: list[str]) -> str | None:
    start = "".join(f"{line[:200]}\n" for line in lines)
    found = (
        f"it is {name}. {cure}" for form, name, cure in _OPENINGS if re.match(form, start, re.IGNORECASE)
    )
    return next(found, None)
