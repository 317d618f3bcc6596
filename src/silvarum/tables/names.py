"""Names and codes as people type them: what their spellings share."""

import re
import unicodedata

import numpy as np
import pandas as pd

from silvarum.tables.numbers import MISSING

NO_NAME = MISSING - {"none"}  # which may be a class

_INVISIBLE = re.compile("[\x00\u00ad\u200b\ufeff]")
_WHOLE_NUMBER = re.compile(r"0*(\d+?)(?:[.,]0{1,2})?")  # three zeros may be thousands
_DECIMAL_NUMBER = re.compile(r"\d+,\d+")


def tidy_text(text: str) -> str:
    """Text without the differences that cannot be seen: in spacing, and in how accents are stored."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def name_key(name: object) -> str:
    """What two spellings of a species, class or code share.

    >>> name_key("Picea  sp."), name_key("007"), name_key("7,0"), name_key("1,10")
    ('picea sp', '7', '7', '1.10')
    """
    key = tidy_text(unicodedata.normalize("NFKC", str(name))).casefold().rstrip(".")
    if whole := _WHOLE_NUMBER.fullmatch(key):
        return whole[1]
    return key.replace(",", ".") if _DECIMAL_NUMBER.fullmatch(key) else key


def name_keys(names: np.ndarray) -> np.ndarray:
    """The key of each name; empty for a missing one, or a word such as `NA`."""
    codes, distinct = pd.factorize(names)
    keys = ["" if key in NO_NAME else key for key in map(name_key, distinct)]
    return np.array([*keys, ""], object)[codes]


def commonest_spellings(names: np.ndarray) -> np.ndarray:
    """Each name as it is most often spelled."""
    spelled = pd.Series(names, dtype=object)
    spellings = spelled.value_counts().sort_index(ascending=False).sort_values(kind="stable").index
    keys = {name: name_key(name) for name in spellings}
    commonest = {key: tidy_text(name) for name, key in keys.items()}
    return spelled.map({name: commonest[key] for name, key in keys.items()}).to_numpy(object)
