"""The texts that a question's phrases can stand for, and what training has shown of each."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from nmndsl.data.ontology import load_ontology
from nmndsl.english.stems import stem_verb
from nmndsl.generator.example import IMPLICIT_SPAN, ROLES, Example, Span, Words

MAX_PHRASE_LENGTH = 5
FORMS = ("unsaid", "copy", "singular", "verb", "alias")
NON_BOUNDARY_WORDS = frozenset(["the", "a", "an", "is", "are", "or", "any", "do", "does", "'s"])
"""No phrase starts or ends with one of these."""

_MIN_IMPLICIT_USES = 8  # A rarer implicit noun or relation is a labelling error.


class Entry(NamedTuple):
    """A phrase that has stood for a text. The phrase of an implicit text is empty."""

    phrase: str
    text: str
    seen: int
    """How often the phrase occurs."""
    uses: tuple[int, ...]
    """How often it stood for this text, in each role."""


class Candidate(NamedTuple):
    """One span and text that the argument attention can choose."""

    span: Span
    text: str
    entry: int
    """1 for the first entry, and 0 for a phrase that is new."""
    form: int


def iter_phrases(words: Words) -> Iterator[tuple[Span, str]]:
    for start, first in enumerate(words):
        if first in NON_BOUNDARY_WORDS:
            continue
        for end in range(start + 1, min(start + MAX_PHRASE_LENGTH, len(words)) + 1):
            if words[end - 1] == ",":
                break
            if words[end - 1] not in NON_BOUNDARY_WORDS:
                yield (start, end), " ".join(words[start:end])


class Lexicon:
    """Any phrase can be copied or made singular; entries add verbs, synonyms and implicit texts."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        self._entry_ids: dict[str, dict[str, int]] = {}
        for entry_id, entry in enumerate(entries, 1):
            self._entry_ids.setdefault(entry.phrase, {})[entry.text] = entry_id
        self._implicit_candidates = [
            Candidate(IMPLICIT_SPAN, text, entry_id, 0)
            for text, entry_id in self._entry_ids[""].items()
        ]
        self._verbs = {
            stem_verb(text): (text, entry_id)
            for entry_id, (phrase, text, _, uses) in enumerate(entries, 1)
            if phrase == text
            and uses[ROLES.index("relation")]
            and text.partition(" ")[0].endswith("ing")
        }
        self._get_readings = lru_cache(1 << 16)(self._list_readings)

    def _list_readings(self, phrase: str) -> list[tuple[str, int, int]]:
        known = self._entry_ids.get(phrase, {})
        forms = dict.fromkeys(known, FORMS.index("alias"))
        if verb := self._verbs.get(stem_verb(phrase)):
            known = {verb[0]: verb[1], **known}
            forms[verb[0]] = FORMS.index("verb")
        if phrase.count(" ") < 3:
            forms[load_ontology().singularize_noun(phrase)] = FORMS.index("singular")
        forms[phrase] = FORMS.index("copy")
        return [(text, known.get(text, 0), form) for text, form in forms.items()]

    def list_candidates(self, words: Words) -> list[Candidate]:
        return self._implicit_candidates + [
            Candidate(span, *reading)
            for span, phrase in iter_phrases(words)
            for reading in self._get_readings(phrase)
        ]


def build_lexicon(examples: Iterable[Example]) -> Lexicon:
    """The entries that the examples show, and one for each word of the ontology."""
    ontology = load_ontology()
    seen: Counter[str] = Counter()
    uses: dict[tuple[str, str], Counter[str]] = {("", "this"): Counter(noun=_MIN_IMPLICIT_USES)}
    for example in examples:
        seen.update(phrase for _, phrase in iter_phrases(example.words))
        for _, text, span, role in {action._replace(module="") for action in example.actions}:
            if text:
                uses.setdefault((example.get_phrase(span), text), Counter())[role] += 1
                seen[""] += span == IMPLICIT_SPAN
    for role, table in (("noun", ontology.members), ("attribute", ontology.values)):
        for word in dict.fromkeys(word for words in table.values() for word in words):
            if not seen[word]:
                seen[word], uses[word, word] = 1, Counter([role])
    entries = [
        Entry(phrase, text, seen[phrase], tuple(counts[role] for role in ROLES))
        for (phrase, text), counts in sorted(uses.items())
        if phrase or counts["type"] or counts.total() >= _MIN_IMPLICIT_USES
    ]
    return Lexicon(entries)
