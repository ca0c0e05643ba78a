"""An ontology's TOML file: its tables, and the entries that are refused as having no effect."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import msgspec

from nmndsl.errors import DataError
from nmndsl.files import PathLike, read_text
from nmndsl.text import normalize_text, normalize_typography, strip_punctuation

type Measure = Literal["area", "height", "width", "length", "elevation"]
type Words = str | list[str]

_OTHER_SEPARATORS = re.compile(r"[;|=]")


class ScaleTable(msgspec.Struct, forbid_unknown_fields=True):
    more: Words = ""
    less: Words = ""
    names: list[Words] = []
    attributes: list[Words] = []
    box: Measure | None = None


class Tables(msgspec.Struct, forbid_unknown_fields=True):
    kinds: dict[str, Words] = {}
    attributes: dict[str, Words] = {}
    relations: dict[str, Words] = {}
    converses: dict[str, Words] = {}
    synonyms: dict[str, Words] = {}
    plurals: dict[str, Words] = {}
    nouns: dict[Literal["male", "female", "group", "plural", "mass"], Words] = {}
    scales: dict[str, ScaleTable] = {}


def split_words(words: Words) -> list[str]:
    """Folded words. Commas and newlines separate them, and `_` is a space, as in a bare key."""
    text = words if isinstance(words, str) else ",".join(words)
    parts = map(normalize_text, text.replace("_", " ").replace("\n", ",").split(","))
    return list(filter(None, map(strip_punctuation, parts)))


def list_pairs(table: Mapping[Any, Words]) -> list[tuple[str, str]]:
    """Each key with each of its words."""
    return [
        (head, word)
        for key, words in table.items()
        for head in split_words(key)
        for word in split_words(words)
    ]


def decode_tables(text: str, path: PathLike) -> Tables:
    try:
        return msgspec.toml.decode(text, type=Tables)
    except (msgspec.DecodeError, RecursionError) as error:
        raise DataError(f"{path}: not an ontology: {error}") from None


def read_extension(path: PathLike, standard: Tables) -> Tables:
    """A user's tables. Raises `DataError` for the first entry that would have no effect."""
    tables = decode_tables(normalize_typography(read_text(path)), path)
    if tables == Tables():
        raise DataError(f"{path}: the ontology has no entries")
    if message := next(_find_errors(tables, standard), None):
        raise DataError(f"{path}: {message}")
    return tables


def _find_errors(tables: Tables, standard: Tables) -> Iterator[str]:
    for table_name, table in msgspec.structs.asdict(tables).items():
        for key, words in table.items() if table_name != "scales" else ():
            if not split_words(key) or not split_words(words):
                yield f"`{table_name}.{key}` has an empty key or value"
            yield from _find_separators(f"{table_name}.{key}", [key, *split_words(words)])
    for key, words in tables.kinds.items():
        for word in split_words(words) if isinstance(words, str) else ():
            if " and " in word:
                yield (
                    f"`kinds.{key}` has `{word}` as one word; separate words with commas, or "
                    "write an array if it is one name"
                )
    for name, scale in tables.scales.items():
        if normalize_text(name) not in standard.scales:
            if not split_words(scale.more) + split_words(scale.less):
                yield f"`scales.{name}` needs a comparative in `more` or `less`"
            if len(scale.names) < 2 and len(scale.attributes) < 2 and not scale.box:
                yield (
                    f"`scales.{name}` orders nothing; give it `box`, or two or more ranks in "
                    '`names` or `attributes`, as in ["food", "book, cup"]'
                )
        for key, ranks in (
            ("more", [scale.more, scale.less]),
            ("names", scale.names),
            ("attributes", scale.attributes),
        ):
            rank_of_word: dict[str, int] = {}
            for rank, words in enumerate(map(split_words, ranks)):
                yield from _find_separators(f"scales.{name}.{key}", words)
                for word in words:
                    if rank_of_word.setdefault(word, rank) != rank:
                        yield f"`scales.{name}` has `{word}` at two ranks"


def _find_separators(key_path: str, words: list[str]) -> Iterator[str]:
    for word in filter(_OTHER_SEPARATORS.search, words):
        yield f"`{key_path}` has `{word}` as one word; separate words with commas"
