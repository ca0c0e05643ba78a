"""Verb stems."""

import re
from functools import cache


def stem_verb(phrase: str, endings: str = "ing|es|e|s", min_length: int = 2) -> str:
    """The same for "sits on", "sit on" and "sitting on".

    The first word loses one of `endings` and a doubled letter, but keeps `min_length` letters.
    """
    return _compile_pattern(endings, min_length).sub(r"\1", phrase)


@cache
def _compile_pattern(endings: str, min_length: int) -> re.Pattern[str]:
    return re.compile(rf"^(\w{{{min_length},}}?)(?:(?<=(\w))\2)?(?:{endings})?\b")
