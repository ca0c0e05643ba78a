"""Telling a misspelling of a known word from a different word."""

from collections.abc import Iterable
from functools import cache

from nmndsl.files import get_bundled_path, read_text

_MIN_LENGTH_FOR_TWO_EDITS = 6


def is_english_word(word: str) -> bool:
    return word in _load_english_words()


@cache
def _load_english_words() -> frozenset[str]:
    return frozenset(read_text(get_bundled_path("stdlib", "english.txt.gz")).split())


def find_nearest_word(word: str, candidates: Iterable[str]) -> str | None:
    """The first candidate one edit away, or else two for a long word with the same first letter."""
    letters, distant = set(word), None
    for candidate in candidates:
        if abs(len(candidate) - len(word)) > 2 or len(letters.difference(candidate)) > 2:
            continue
        distance = compute_edit_distance(word, candidate)
        if distance <= 1:
            return candidate
        if distance == 2 and len(word) >= _MIN_LENGTH_FOR_TWO_EDITS and word[0] == candidate[0]:
            distant = distant or candidate
    return distant


def compute_edit_distance(first: str, second: str) -> int:
    """Insertions, deletions, substitutions and swaps of adjacent letters each count 1."""
    earlier: list[int] = []
    previous = list(range(len(second) + 1))
    for i, letter in enumerate(first, 1):
        row = [i]
        for j, other in enumerate(second, 1):
            cost = min(previous[j] + 1, row[-1] + 1, previous[j - 1] + (letter != other))
            if i > 1 and j > 1 and (first[i - 2], letter) == (other, second[j - 2]):
                cost = min(cost, earlier[j - 2] + 1)
            row.append(cost)
        earlier, previous = previous, row
    return previous[-1]
