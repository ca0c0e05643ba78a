"""Text normalization, and escaping for terminal output."""

import re
import sys
import unicodedata
from functools import lru_cache

_PLAIN_CHARACTERS = str.maketrans(
    "\u2018\u2019\u2010\u2013", "''--", "\u00ad\u200b\u200e\u200f\u2060\ufeff"
)


@lru_cache(maxsize=1 << 16)
def normalize_text(text: str) -> str:
    """Drop the differences of case, spacing and typography that carry no meaning."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_PLAIN_CHARACTERS)
    return " ".join(text.lower().split())


def remove_separators(text: str) -> str:
    """The key that `t-shirt`, `t shirt`, `t_shirt` and `tshirt` share. A leading `-` is a sign."""
    return text[:1].strip(" _") + text[1:].replace(" ", "").replace("-", "").replace("_", "")


_QUOTES = "\"'`\u00b4\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb\u2039\u203a\u300c\u300d"


def remove_quotes(text: str) -> str:
    """Strip one pair of enclosing quotes of any kind from `text`."""
    is_quoted = len(text) > 1 and text[0] in _QUOTES and text[-1] in _QUOTES
    return text[1:-1].strip() if is_quoted else text


def strip_punctuation(text: str) -> str:
    """Without the quotes, emphasis marks and sentence punctuation at its ends. A leading `!`
    stays, as it negates."""
    return text.rstrip(f"{_QUOTES}*.?!,;: ").lstrip(f"{_QUOTES}*.?,;: ")


def escape_unprintable(text: str) -> str:
    """Escape control characters, which are invalid in SVG and are commands to a terminal."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in text
    )


def print_diagnostic(message: object) -> None:
    """Print lines to standard error. Every diagnostic goes through here to be escaped."""
    print(*map(escape_unprintable, str(message).split("\n")), sep="\n", file=sys.stderr)


def print_error(error: object) -> None:
    print_diagnostic(f"error: {str(error).removeprefix('error: ')}")


_TYPOGRAPHY = re.compile(
    r"""("(?:[^"\\\n]|\\.)*"|'[^'\n]*'|#.*)"""
    r"|[\u201c\u201d]([^\u201c\u201d\n]*)[\u201c\u201d]|[\u00a0\u202f]"
)


def normalize_typography(text: str) -> str:
    """Replace the curly quotes and no-break spaces of pasted TOML or JSON, outside its strings."""
    return _TYPOGRAPHY.sub(
        lambda match: match[1] or (" " if match[2] is None else f'"{match[2]}"'), text
    )


def count_columns(text: str) -> int:
    """The display width of `text` in terminal columns."""
    return sum(
        0
        if unicodedata.combining(character)
        else 1 + (unicodedata.east_asian_width(character) in "WF")
        for character in text
    )
