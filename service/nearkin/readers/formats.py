"""Tells a file's format from its first bytes, its media type or its name."""

import re
from typing import Literal

from nearkin.errors import Unreadable, UnsupportedMedia
from nearkin.readers.rows import MAX_LINE
from nearkin.readers.upload import Upload

Format = Literal["delimited", "json", "json_lines", "npy", "parquet", "arrow", "xlsx"]

# The media types that the API's description offers for a file sent as the whole body.
FILE_TYPES: dict[str, Format] = {
    "text/csv": "delimited",
    "application/jsonl": "json_lines",
    "application/x-npy": "npy",
    "application/vnd.apache.parquet": "parquet",
    "application/vnd.apache.arrow.file": "arrow",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
}
_BY_MEDIA_TYPE: dict[str, Format] = FILE_TYPES | {
    "text/tab-separated-values": "delimited",
    "application/csv": "delimited",
    "application/json": "json",
    "application/x-ndjson": "json_lines",
    "application/x-parquet": "parquet",
    "application/vnd.apache.arrow.stream": "arrow",
}
_VAGUE_TYPES = "text/plain", "application/octet-stream", "application/gzip", "application/x-gzip"
MEDIA_TYPES = frozenset([*_BY_MEDIA_TYPE, *_VAGUE_TYPES])
_BY_EXTENSION: dict[str, Format] = {
    **dict.fromkeys((".json", ".geojson"), "json"),
    **dict.fromkeys((".jsonl", ".ndjson"), "json_lines"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow"),
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
    ".npy": "npy",
}
_SIGNATURES: dict[Format, bytes] = {
    "npy": rb"\x93NUMPY",
    "parquet": rb"PAR1\x15",
    "arrow": rb"ARROW1\0\0|\xff\xff\xff\xff",
    # An object, a nested list, or a line that is one flat list. "[mm],[kg]" is a header.
    "json": rb'\s*(\{\s*"|\[\s*[\[{]|\[(\s*("[^"]*"|[-+.\deE]++|true|false|null)\s*,?)++'
    rb"(\]\r?(\n|\Z)|\Z))",
}
_UNSUPPORTED = {
    "an ARFF file": rb"(%.*\n|\s)*+(?i:@relation)\s",
    "a LIBSVM file": rb"(#.*\n)*+([-+.,\d]+( \d+:\S+)? *\r?\n)*+"
    rb"[-+.,\d]+( qid:\d+)?( +\d+:[-+.\deE]+){2}",
    "a Matrix Market file": rb"%%MatrixMarket",
    "HTML or XML": rb"\s*<(\?xml|(?i:!doctype|html|table))",
    "an old or encrypted Excel workbook": rb"\xd0\xcf\x11\xe0",
    "a zip archive, such as an .npz or .ods file or a renamed .xlsx": rb"PK\x03\x04",
    "a tar archive": rb"(?s:.{257})ustar[\0 ][\0 0]",
    "compressed twice": rb"\x1f\x8b",
    "compressed with bzip2, xz or Zstandard": rb"BZh\d1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd",
    "a pickle": rb"\x80[\x02-\x05]",
    "an HDF5 file": rb"\x89HDF",
    "an SQLite database": rb"SQLite format 3\0",
    "an Avro file": rb"Obj\x01",
    "a MATLAB file": rb"MATLAB \d\.\d MAT-file",
    "an R data file": rb"RD[XA]\d\n|X\n\0\0\0",
    "an SPSS or Stata file": rb"\$FL[23]@|<stata_dta>",
    "a PDF file": rb"%PDF-",
}
_ANY_UNSUPPORTED = re.compile(b"|".join(_UNSUPPORTED.values()))
_HEAD_BYTES = 2**16


def find_format(upload: Upload) -> Format:
    """Finds a file's format, or refuses one that is known and not read. The default is text."""
    if not upload.size:
        raise Unreadable("The file is empty.", code="empty_file")
    stated = _BY_MEDIA_TYPE.get(upload.media_type) or _BY_EXTENSION.get(upload.extension)
    if stated not in (None, "delimited", "json", "json_lines"):
        return stated
    head = upload.rewound().read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
    if _ANY_UNSUPPORTED.match(head):
        name = next(name for name, start in _UNSUPPORTED.items() if re.match(start, head))
        raise UnsupportedMedia(
            f"This is {name}, which is not read. Send CSV or other delimited text, JSON, JSON "
            "Lines, GeoJSON, Parquet, Arrow, .npy or .xlsx, with gzip or without.",
            code="unsupported_format",
        )
    found = next((name for name, start in _SIGNATURES.items() if re.match(start, head)), stated)
    if found == "json" and _has_value_per_line(upload):
        return "json_lines"
    if stated == "json_lines" and not re.match(rb"\s*\[\s*[\[{]", head):  # but a list of rows
        return stated
    return found or "delimited"


def _has_value_per_line(upload: Upload) -> bool:
    """Tells whether the first line closes a value and the next opens one, as no JSON text does."""
    first, rest = upload.rewound().readline(MAX_LINE), upload.file.read(2**8)
    return first.rstrip().endswith((b"}", b"]")) and rest.lstrip().startswith((b"{", b"["))
