"""Brackets and comments, scanned without parsing, so that invalid text is supported."""

import re

_STRING_OR_COMMENT = re.compile(
    r'"(?:[^"\\\n]|\\.)*+"?'
    r"|[\u201c\u201d\u201e](?:[^\u201c\u201d\\\n]|\\.)*+[\u201c\u201d]?|(#.*)"
)


def mask_strings_and_comments(text: str) -> str:
    """The text at the same offsets, with comments blanked and strings turned to underscores."""
    return _STRING_OR_COMMENT.sub(lambda match: "_ "[bool(match[1])] * len(match[0]), text)


def find_comments(text: str) -> list[tuple[int, str]]:
    """Each comment with its offset."""
    return [
        (match.start(), match[1].rstrip())
        for match in _STRING_OR_COMMENT.finditer(text)
        if match[1]
    ]


def compute_depth_change(code: str) -> int:
    return code.count("(") + code.count("[") - code.count(")") - code.count("]")


def find_unclosed_bracket(code: str) -> int | None:
    """The offset of the last bracket that is still open at the end."""
    open_offsets: list[int] = []
    for match in re.finditer(r"([(\[])|[)\]]", code):
        if match[1]:
            open_offsets.append(match.start())
        elif open_offsets:
            open_offsets.pop()
    return open_offsets[-1] if open_offsets else None
