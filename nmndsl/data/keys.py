"""JSON keys, compared without regard to letter case or word separators."""

import re
from functools import lru_cache

from nmndsl.data.ontology_file import split_words
from nmndsl.text import normalize_text

_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|[_-]")


BOOLEAN_TEXTS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@lru_cache(maxsize=1 << 12)
def normalize_key(key: str) -> str:
    """`imageId`, `image_id` and `Image-ID` give `image id`."""
    return normalize_text(_WORD_BOUNDARY.sub(" ", key))


def parse_word_set(text: str) -> frozenset[str]:
    """The entries of a table that commas and newlines separate."""
    return frozenset(split_words(text))


def build_aliases(**aliases: str) -> dict[str, str]:
    """Map each comma-separated alias to the name of its keyword argument."""
    return {alias: field for field, text in aliases.items() for alias in split_words(text)}


@lru_cache(maxsize=1 << 10)
def find_misspelled_key(key: str, known_keys: frozenset[str]) -> str | None:
    """The known key that `key` is a probable misspelling of."""
    from difflib import get_close_matches

    candidates = sorted(known for known in known_keys if known[0] == key[:1])
    return next(iter(get_close_matches(key, candidates, n=1, cutoff=0.8)), None)
