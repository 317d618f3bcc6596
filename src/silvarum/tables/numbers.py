"""Numbers as people type them: decimal commas, thousands marks, words for a missing value."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

MISSING = {"", "na", "n/a", "nan", "null", "none", "#n/a", "-", ".", "–", "—"}

_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 and 1.234
_HAS_DIGITS = re.compile(r"[+-]?[.,]?\d")
_NUMBER = {
    mark: re.compile(rf"[+-]?(\d*|[1-9]\d{{0,2}}([ '’{other}]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?")
    for mark, other in (".,", ",.")
}


def parse_number(text: str, decimal: str | None) -> float:
    """Read one cell. `decimal` settles a cell such as `1,234`; raises ValueError with the reason.

    >>> parse_number("1 234,5", None)
    1234.5
    """
    return float(plain_number(text, decimal) or "nan")


def plain_number(text: str, decimal: str | None) -> str:
    """A cell's own digits, with a decimal point and no thousands marks; empty for a missing value.

    >>> plain_number("1.234,50", None)
    '1234.50'
    """
    text = _tidy(text)
    if text.lower() in MISSING:
        return ""
    if _EITHER_WAY.fullmatch(text):
        if decimal is None:
            whole, part = re.split("[.,]", text)
            raise ValueError(f"could mean {whole}{part} or {whole}.{part}0; write it in one of those ways")
        mark = decimal
    else:
        mark = next((mark for mark in ".," if _NUMBER[mark].fullmatch(text)), "")
    if not mark or not _HAS_DIGITS.match(text):
        raise ValueError("is not a number; correct it, or leave the cell empty")
    return re.sub(rf"[^\deE+{mark}-]", "", text).replace(mark, ".")


def is_number(text: str) -> bool:
    """Whether a cell could be a number, with either decimal mark. A code such as `6.2.7` could not."""
    text = _tidy(text)
    return bool(_HAS_DIGITS.match(text)) and any(form.fullmatch(text) for form in _NUMBER.values())


def decimal_marks(cells: Iterable[str]) -> Counter[str]:
    """The marks that these cells prove to be decimal, and how many cells prove each."""
    marks: Counter[str] = Counter()
    for text in map(_tidy, cells):
        if not _EITHER_WAY.fullmatch(text) and text not in MISSING:
            marks.update(mark for mark in ".," if mark in text and _NUMBER[mark].fullmatch(text))
    return marks


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().replace("−", "-")
