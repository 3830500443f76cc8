"""What a column's name says about its content."""

import re

LONGEST_TELLING_NAME = 100  # keeps the patterns quick
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_EXPORTED_INDEX = re.compile(
    r"(?i)unnamed: \d+(\.\d+)?|(__index_)?level_\d+_*|index|idx|#|no\.?|rownames"
)
_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?(id|uid|identifier)|id[\W_].*|row[\W_]?(n[or]|num|number|names?|index)"
    r"|(customer|user|client|row|item|order|product|patient|record|sample|student|member)id)"
    r"|.*[a-z0-9]I[Dd]|(ID|[Ii]d)[A-Z][a-z].*"
)


def is_identifier_name(name: str) -> bool:
    """Tells whether a column of this name is likely to hold row ids."""
    if len(name) > LONGEST_TELLING_NAME or name.endswith("]"):
        return False
    return bool(_IDENTIFIER.fullmatch(name) or _EXPORTED_INDEX.fullmatch(name))


def words_of(name: str) -> list[str]:
    """Splits a name such as `SK_ID_CURR`, `zipCode` or `pixel7` into words, in lower case."""
    words = _WORD.findall(name) if len(name) <= LONGEST_TELLING_NAME else []
    return [word.lower() for word in words]
