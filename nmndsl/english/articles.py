"""The indefinite article."""

_CONSONANT_SOUNDS = ("uni", "ut", "uri", "us")


def choose_article(phrase: str, *, by_spelling: bool = False) -> str:
    """`a` or `an`. `by_spelling` tests only the first letter, and so gives "an utensil"."""
    is_vowel = phrase[0] in "aeiou" and (by_spelling or not phrase.startswith(_CONSONANT_SOUNDS))
    return "an" if is_vowel else "a"
