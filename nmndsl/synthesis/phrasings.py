"""The templates and word lists of `phrasings.toml`."""

import re
import tomllib
from functools import cache
from itertools import product
from random import Random

from nmndsl.english.articles import choose_article
from nmndsl.files import get_bundled_path, read_text

_PHRASINGS = tomllib.loads(read_text(get_bundled_path("synthesis", "phrasings.toml")))
TEMPLATES: dict[str, list[str]] = _PHRASINGS["templates"]
COUNT_PHRASES: dict[str, list[str]] = _PHRASINGS["counted"]
VERBS: dict[str, list[str]] = _PHRASINGS["verbs"]
EXCLUDED_CATEGORIES, EXCLUDED_RELATIONS, PREDICATIVE, NAMEABLE_TYPES = (
    frozenset(_PHRASINGS["words"][key])
    for key in ("unspoken", "awkward", "predicative", "nameable")
)
NEAR_SYNONYMS = frozenset(
    pair for words in _PHRASINGS["close"]["groups"] for pair in product(words, repeat=2)
)

_VERB_FORMS = {
    False: {"is": "is", "does": "does", "has": "has", "'s": "'s"},
    True: {"is": "are", "does": "do", "has": "have", "'s": " are"},
}


class _Slots(dict[str, str]):
    """A slot that was not given is filled from the template of its name."""

    random: Random

    def __missing__(self, key: str) -> str:
        return render_template(self.random, key)


def render_template(random: Random, key: str, plural: bool = False, /, **slots: str) -> str:
    """One wording of a template, with verbs that agree with a singular or plural subject."""
    filled = _Slots(_VERB_FORMS[plural], **slots)
    filled.random = random
    return random.choice(random.choice(_expand_templates(key))).format_map(filled)


@cache
def _expand_templates(key: str) -> list[list[str]]:
    """For each of a key's templates, every way to make its choices."""
    pieces = (re.split(r"[()]", template) for template in TEMPLATES[key])
    choices = ([piece.split("|") for piece in template] for template in pieces)
    return [["".join(words) for words in product(*template)] for template in choices]


def format_sentence(words: str) -> str:
    text = " ".join(words.split()).replace(" ?", "?").replace(" ,", ",")
    return text[0].upper() + text[1:]


def prepend_article(words: str) -> str:
    return f"{choose_article(words)} {words}"


def conjugate_relation(relation: str, after_he: bool = False) -> str | None:
    """`sitting on` as `sit on` or `sits on`; None for a relation that is no known verb."""
    first, space, rest = relation.partition(" ")
    return VERBS[first][after_he] + space + rest if first in VERBS else None
