"""What a species name in a tree list stands for: its Latin name, its genus and its group."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass
from functools import cache

from silvarum.tables.names import name_key

CONIFER, BROADLEAF = "conifer", "broadleaf"

# Conifers that the US list lacks.
_MORE_CONIFERS = ("agathis", "dacrycarpus", "dacrydium", "keteleeria", "prumnopitys", "thujopsis")
# The last word of an English name, and the plain word in some other languages.
_GENUS_WORDS = {
    "abies": "fir sapin tanne",
    "acer": "maple érable ahorn vaahtera lönn",
    "alnus": "alder aulne erle leppä harmaaleppä tervaleppä gråal klibbal",
    "betula": "birch bouleau birke koivu björk bjørk",
    "carpinus": "hornbeam charme hainbuche",
    "carya": "hickory caryer",
    "castanea": "chestnut châtaignier",
    "fagus": "beech hêtre buche bok",
    "fraxinus": "ash frêne esche saarni ask",
    "juniperus": "juniper genévrier",
    "larix": "larch mélèze lärche lehtikuusi lärk",
    "picea": "spruce épicéa épinette fichte kuusi gran",
    "pinus": "pine pin kiefer mänty tall furu",
    "populus": "aspen poplar cottonwood peuplier tremble pappel haapa asp",
    "prunus": "cherry cerisier merisier",
    "quercus": "oak chêne eiche tammi ek",
    "salix": "willow saule weide raita sälg",
    "sorbus": "rowan sorbier pihlaja rönn",
    "tilia": "lime linden basswood tilleul linde",
    "tsuga": "hemlock pruche",
    "ulmus": "elm orme ulme",
}
_GROUP_WORDS = {
    CONIFER: "conifer conifers coniferous softwood softwoods résineux cedar redcedar cypress",
    BROADLEAF: "broadleaf broadleaves broadleaved hardwood hardwoods deciduous feuillu feuillus",
}
# Names that the US list lacks, or gives in another form.
_COMMON_NAMES = {
    "scots pine": "pinus sylvestris",
    "lodgepole": "pinus contorta",
    "maritime pine": "pinus pinaster",
    "silver birch": "betula pendula",
    "downy birch": "betula pubescens",
    "white birch": "betula papyrifera",
    "trembling aspen": "populus tremuloides",
    "largetooth aspen": "populus grandidentata",
    "tamarack": "larix laricina",
    "eastern white cedar": "thuja occidentalis",
    "western red cedar": "thuja plicata",
    "white pine": "pinus strobus",
    "red oak": "quercus rubra",
    "sessile oak": "quercus petraea",
    "pedunculate oak": "quercus robur",
    "european beech": "fagus sylvatica",
    "european larch": "larix decidua",
    "mountain ash": "sorbus",
    "douglas fir": "pseudotsuga menziesii",
    "doug fir": "pseudotsuga menziesii",
    "douglas": "pseudotsuga menziesii",
    "douglasie": "pseudotsuga menziesii",
    "sapin de douglas": "pseudotsuga menziesii",
    "tulip poplar": "liriodendron tulipifera",
    "tuliptree": "liriodendron tulipifera",
    "norway pine": "pinus resinosa",
    "ponderosa": "pinus ponderosa",
    "loblolly": "pinus taeda",
    "radiata": "pinus radiata",
    "radiata pine": "pinus radiata",
    "sitka": "picea sitchensis",
}
# Genera that were split after the US list was made.
_OLDER_GENERA = {
    "notholithocarpus": "lithocarpus",
    "callitropsis": "chamaecyparis",
    "hesperocyparis": "cupressus",
}


@dataclass(frozen=True)
class Lineage:
    """All in lower case. Each part is empty where the name does not tell it."""

    latin: str = ""
    genus: str = ""
    group: str = ""


def species_key(name: object) -> str:
    """What two spellings of a name share. Field computers often drop accents.

    >>> species_key("Douglas-fir"), species_key("Picea_spp."), species_key("012")
    ('douglas fir', 'picea', '12')
    >>> species_key("Épicéa")
    'epicea'
    """
    letters = unicodedata.normalize("NFD", name_key(name))
    words = re.findall(r"[^\W_]+", "".join(each for each in letters if not unicodedata.combining(each)))
    return " ".join(word for word in words if word not in ("sp", "spp") or len(words) == 1)


def _by_word(words_of: dict[str, str]) -> dict[str, str]:
    return {word: taxon for taxon, words in words_of.items() for word in species_key(words).split()}


_GENUS_OF_WORD, _GROUP_OF_WORD = _by_word(_GENUS_WORDS), _by_word(_GROUP_WORDS)


def lineage(name: object) -> Lineage:
    """From a Latin name, with or without its author, or from a common name.

    >>> lineage("Picea abies (L.) H. Karst.") == lineage("Norway spruce")
    True
    >>> lineage("Siberian spruce"), lineage("other hardwoods").group
    (Lineage(latin='', genus='picea', group='conifer'), 'broadleaf')
    """
    key = species_key(name)
    common, groups = _register()
    first, _, rest = key.partition(" ")  # lists are often sorted by genus, as in "Oak, northern red"
    words = (common.get(key) or common.get(f"{rest} {first}") or key).split()
    if not words:
        return Lineage()
    words[0] = _OLDER_GENERA.get(words[0], words[0])
    if words[0] in groups and words[-1] not in _GENUS_OF_WORD:
        return Lineage(" ".join(words[:2]) if len(words) > 1 else "", words[0], groups[words[0]])
    # English names end in their genus, and French ones start with it.
    if genus := _GENUS_OF_WORD.get(words[-1]) or _GENUS_OF_WORD.get(words[0]):
        return Lineage("", genus, groups[genus])
    return Lineage(group=next((_GROUP_OF_WORD[word] for word in words if word in _GROUP_OF_WORD), ""))


@cache
def _register() -> tuple[dict[str, str], dict[str, str]]:
    """The Latin name of each common name, and the group of each genus, from the US Forest Service's list."""
    from silvarum.stems.equations.nsvb_tables import tables

    common: dict[str, str] = {}
    groups = dict.fromkeys(_MORE_CONIFERS, CONIFER)
    for code in sorted(tables.REF_SPECIES):  # of two species with one name, the mainland's is first
        row = tables.REF_SPECIES[code]
        if (genus := row["GENUS"].casefold()) != "tree":
            groups.setdefault(genus, CONIFER if row["SFTWD_HRDWD"] == "S" else BROADLEAF)
            common.setdefault(species_key(row["COMMON_NAME"]), species_key(f"{genus} {row['SPECIES']}"))
    # A plain word, such as beech, stands for its whole genus.
    common = {
        name: latin for name, latin in common.items() if name not in _GENUS_OF_WORD and name not in groups
    }
    return common | _COMMON_NAMES, groups
