"""Names, attributes and relations in a scene's texts, normalized to the ontology's spelling."""

import re
from functools import lru_cache

from nmndsl.data.keys import normalize_key, parse_word_set
from nmndsl.data.ontology import load_ontology
from nmndsl.text import normalize_text

ARTICLES = parse_word_set("a, an, the")
NEGATIONS = parse_word_set("not, non, no, never, isn't, aren't, without")
MAX_PHRASE_WORDS = 12

_PREPOSITIONS = parse_word_set("""
    on, in, at, by, of, to, with, from, under, underneath, below, beneath, above, over, atop, near,
    nearby, beside, besides, behind, inside, outside, within, into, onto, against, around, between,
    across, along, alongside, through, toward, towards, opposite, up, down, off, for, than,
    among, beyond""")
_VERBS = parse_word_set("""
    has, have, holds, wears, contains, contain, carries, rides, eats, supports, covers, touches,
    faces, uses, owns, watches, reads, drinks, surrounds, pulls, pushes, chases""")
_HEDGE_WORDS = NEGATIONS | parse_word_set("half, semi, almost, nearly, partly, formerly, less")
_POSITIONS = parse_word_set("left, right, top, bottom, middle, center, front, back")
_SHADES = parse_word_set("dark, light, bright, pale, deep, dull")
_PLACEHOLDERS = parse_word_set("o, n, id, obj, object, item, node, entity, thing")
_LINKS = (_PREPOSITIONS | parse_word_set("wearing, holding")) - parse_word_set(
    "of, up, down, off, for"
)
_SPATIAL_LINKS = tuple(f"{position} of" for position in _POSITIONS)
_DIRECTIONS = {"left": "to the left of", "right": "to the right of", "front": "in front of"}
_MARKUP = re.compile(r"[,;:=()<>*`\[\]\x00-\x1f]")
_SEPARATOR = re.compile(r"[,;/|&+]")
_TYPE_PREFIX = re.compile(r"^([^:=]+)[:=]")
_NUMBERED = re.compile(r"(.*[^\W\d_])([ _#.(-]{0,2})\d+\)?")
_SYNSET_SUFFIX = re.compile(r"\.n\.\d+$")
_LETTER_SUFFIX = re.compile(r"(?<=[a-z]{2})(?=[A-Z]$)")
_LETTERED = re.compile(r"(.*\w)[ _-][a-z]")


def is_noun(text: str) -> bool:
    return load_ontology().is_listed_noun(text)


def is_attribute(text: str) -> bool:
    return bool(load_ontology().get_attribute_types(text))


def is_attribute_type(text: str) -> bool:
    """Whether `text` is a type of attribute, such as `color` or `colours`."""
    ontology = load_ontology()
    return (
        ontology.get_concept(text) in ontology.values
        or ontology.normalize_word(text) in ontology.values
    )


def is_relation(text: str) -> bool:
    """Whether `text` ends as a relation does: in a preposition or a transitive verb."""
    last_word = text.rpartition(" ")[2]
    is_participle = last_word.endswith("ing") and not is_noun(last_word)
    return last_word in _PREPOSITIONS or last_word in _VERBS or is_participle


@lru_cache(maxsize=1 << 14)
def split_relation_phrase(text: str) -> tuple[str, str] | None:
    """`cup on the desk` gives `cup on` and `desk`. `looking up` and `cup of tea` give None."""
    words = [word for word in normalize_key(text).split() if word not in ARTICLES]
    if 1 < len(words) <= MAX_PHRASE_WORDS and not (is_attribute(text) or is_noun(text)):
        for index in range(len(words) - 1, 0, -1):
            relation, target = " ".join(words[:index]), " ".join(words[index:])
            previous_word = words[index - 1]
            is_link = previous_word in _LINKS or relation.endswith(_SPATIAL_LINKS)
            if is_link and is_noun(words[-1]):
                return relation, target
    return None


@lru_cache(maxsize=1 << 14)
def normalize_relation(text: str) -> str:
    """`next_to`, `nextTo` and `is next to` give `next to`."""
    is_identifier = "_" in text or re.fullmatch(r"[A-Za-z][a-z]+([A-Z][a-z]+)+", text)
    relation = normalize_key(text) if is_identifier else normalize_text(text)
    if is_relation(spaced := relation.replace("-", " ")):
        relation = spaced
    relation = relation.removeprefix("is ").removeprefix("are ")
    return _DIRECTIONS.get(relation, relation)


@lru_cache(maxsize=1 << 14)
def normalize_name(text: str, is_id: bool = False) -> str:
    """`Coffee_Cup 2` gives `coffee cup`. An id that names nothing, such as `obj1`, gives ""."""
    text = _SYNSET_SUFFIX.sub("", text.strip().rstrip("."))
    if is_noun(normalize_text(text[:-1])) and not is_noun(normalize_text(text)):
        text = _LETTER_SUFFIX.sub(" ", text)
    name = " ".join(normalize_text(text).replace("_", " ").split())
    if name.isalpha() and not is_id:
        return name
    if is_noun(name):
        return name
    if is_id and not any(map(str.isalpha, name)):
        return ""
    article, _, rest = name.partition(" ")
    name = rest if rest and article in ARTICLES else name
    if numbered := _NUMBERED.fullmatch(name):
        stem, separator = numbered.groups()
        if is_id and stem in _PLACEHOLDERS:
            return ""
        if is_noun(stem) or "_" in text or (is_id and (separator or len(stem) > 3)):
            name = stem
    elif (lettered := _LETTERED.fullmatch(name)) and is_noun(lettered[1]):
        name = lettered[1]
    elif is_id:  # `cup_red` and `cup-left`
        noun, _, suffix = name.replace("-", " ").rpartition(" ")
        if is_noun(noun) and not is_noun(suffix) and (suffix in _POSITIONS or is_attribute(suffix)):
            name = f"{suffix} {noun}"
    spaced = normalize_key(text) if name == normalize_text(text) else name.replace("-", " ")
    return spaced if is_noun(spaced.rpartition(" ")[2]) and not is_noun(name) else name


def is_plain_name(name: str) -> bool:
    """False for `cup on desk`, `cup and desk`, `cup (red)` and `no cup`, which say more."""
    if is_noun(name):
        return True
    relation_phrase = split_relation_phrase(name)
    first_conjunct, conjunction, _ = name.partition(" and ")
    return not (
        (relation_phrase and " " in relation_phrase[0])
        or (conjunction and is_noun(first_conjunct) and not is_attribute(first_conjunct))
        or name.partition(" ")[0] in NEGATIONS
        or _MARKUP.search(name)
    )


@lru_cache(maxsize=1 << 14)
def split_attributes(text: str) -> tuple[str, ...]:
    """The attributes in `red, round`, `red round`, `red and round` or `color: red`."""
    if (word := normalize_text(text)).isalpha():
        return (word,)
    attributes: list[str] = []
    for part in _SEPARATOR.split(word.replace("_", " ").replace("-and-", " and ")):
        if (prefix := _TYPE_PREFIX.match(part)) and is_attribute_type(prefix[1].strip()):
            part = part[prefix.end() :]
        phrase = " ".join(part.strip(" .[]'\"").split()).removeprefix("and ")
        for conjunct in [phrase] if is_attribute(phrase) else phrase.split(" and "):
            attributes += _split_phrase(conjunct)
    return tuple(filter(None, attributes))


@lru_cache(maxsize=1 << 14)
def find_base_color(attribute: str) -> str | None:
    """`blue` for `dark blue` and `blue colored`."""
    first, _, last = attribute.partition(" ")
    if first not in _SHADES and last not in ("colored", "coloured"):
        return None
    color = last if first in _SHADES else first
    return color if "color" in load_ontology().get_attribute_types(color) else None


def _split_phrase(phrase: str) -> list[str]:
    """A phrase with an unknown word stays an attribute, beside the known ones that it implies."""
    if is_attribute(phrase):
        return [phrase]
    if is_attribute(spaced := phrase.replace("-", " ")):
        return [spaced]
    if color := find_base_color(spaced):
        return [spaced, color]
    words = phrase.split()
    if len(words) < 2 or not _HEDGE_WORDS.isdisjoint(words):
        return [phrase]
    if "activity" in load_ontology().get_attribute_types(words[0]) or "in" in words:
        return [phrase]  # `playing tennis` and `dressed in red` are one attribute each.
    if not is_attribute(words[-1]) and (is_noun(words[-1]) or words[-1].endswith(("ed", "s"))):
        return [phrase]  # `blue eyes` and `short haired` describe a part.
    attributes, index, is_complete = [], 0, True
    while index < len(words):
        pair = " ".join(words[index : index + 2])
        is_shade = words[index] in _SHADES and "color" in _get_last_word_types(pair)
        if is_attribute(pair) or is_shade:
            attributes += [pair] if is_attribute(pair) else [pair, words[index + 1]]
            index += 2
            continue
        if is_attribute(words[index]) and words[index] not in _PREPOSITIONS:
            attributes.append(words[index])
        else:
            is_complete = False
        index += 1
    return attributes if is_complete else [phrase, *attributes]


def _get_last_word_types(phrase: str) -> tuple[str, ...]:
    return load_ontology().get_attribute_types(phrase.rpartition(" ")[2])
