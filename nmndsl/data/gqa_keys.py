"""The keys of a question record, under GQA's names or those of other tools."""

from functools import lru_cache
from pathlib import PureWindowsPath
from typing import Any

from nmndsl.data.json_stream import format_excerpt
from nmndsl.data.keys import (
    BOOLEAN_TEXTS,
    build_aliases,
    find_misspelled_key,
    normalize_key,
    parse_word_set,
)
from nmndsl.data.records import Record, parse_text_field
from nmndsl.errors import DataError
from nmndsl.text import normalize_text

SCORING_KEYS = ("isBalanced", "types", "groups", "entailed")

_KEYS = frozenset({
    *SCORING_KEYS, "id", "question", "imageId", "answer", "semantic", "program", "objectIds",
    "annotations", "equivalent", "fullAnswer", "semanticStr", "targets",
})  # fmt: skip
_SPELLINGS = {key.lower(): key for key in _KEYS}
_INPUT_KEYS = frozenset(["question", "imageid", "answer", "semantic", "program", "isbalanced"])
_FALLBACKS = build_aliases(
    question="text, sent, query, question text",
    imageId="img id, scene id, scene, image, img, image path, image file, image filename, "
    "image name, file name, filename",
    answer="answers, label, gt, gt answer, ground truth, expected, expected answer, "
    "correct answer, true answer, gold, gold answer",
)
_UNSUPPORTED_KEYS = {
    **dict.fromkeys(parse_word_set("objects, scene graph"), "give scenes with `--scenes`"),
    **dict.fromkeys(parse_word_set("choices, options"), "put the options in `question`"),
}
_PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff")


def normalize_record(record: Record) -> Record:
    """`record` under GQA's keys. Other keys stay, unless they would change the question."""
    if not record.keys() <= _KEYS:
        record = _rename_keys(record)
    balanced = record.get("isBalanced")
    if balanced is not None and not isinstance(balanced, bool):
        text = normalize_text(parse_text_field(balanced, "`isBalanced`") or "false")
        if text not in BOOLEAN_TEXTS:
            raise DataError(f"`isBalanced` must be true or false, not {format_excerpt(balanced)}")
        record["isBalanced"] = BOOLEAN_TEXTS[text]
    return record


def parse_answer(value: Any, key: str = "answer") -> str | None:
    """An answer as a program would give it: `"Yes."` and `true` give `yes`."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | dict):
        # LXMERT's `label` maps an answer to its score, and VQA lists one for each annotator.
        is_scored = isinstance(value, dict) and all(type(v) in (int, float) for v in value.values())
        if isinstance(value, list) or is_scored:
            answers = {parse_answer(parse_text_field(element, f"`{key}`")) for element in value}
            if len(answers) <= 1:
                return next(iter(answers), None)
        raise DataError(f"`{key}` must be one answer, not {format_excerpt(value)}")
    text = parse_text_field(value, f"`{key}`")
    return text and normalize_text(text).removesuffix(".")


@lru_cache(maxsize=1 << 10)
def _compact_key(key: str) -> str:
    return normalize_key(key).replace(" ", "")


def _rename_keys(record: Record) -> Record:
    renamed: Record = {}
    for key, value in record.items():
        name = _SPELLINGS.get(_compact_key(key), key)
        if renamed.setdefault(name, value) != value:
            raise DataError(
                f"`{key}` is {format_excerpt(value)}, "
                f"but `{name}` is {format_excerpt(renamed[name])}"
            )
    fallbacks: Record = {}
    for key, value in renamed.items():
        if key in _KEYS or value is None:
            continue
        if hint := _UNSUPPORTED_KEYS.get(normalize_key(key)):
            raise DataError(f"`{key}` is not read from a question file; {hint}")
        if name := _FALLBACKS.get(normalize_key(key), ""):
            if renamed.get(name) is None:
                value = _convert_fallback(name, key, value)
                if fallbacks.setdefault(name, value) != value:
                    raise DataError(f"`{key}` gives a second `{name}`; name the right one `{name}`")
        elif misspelled := find_misspelled_key(_compact_key(key), _INPUT_KEYS):
            name = _SPELLINGS[misspelled]
            if name not in renamed and len(_compact_key(key)) <= len(misspelled) + 1:
                raise DataError(f"unknown key `{key}`; did you mean `{name}`?")
    return renamed | fallbacks


def _convert_fallback(name: str, key: str, value: Any) -> Any:
    if name == "answer":
        return parse_answer(value, key)
    text = parse_text_field(value, f"`{key}`")
    if name == "imageId" and text and text.lower().endswith(_PHOTO_SUFFIXES):
        return PureWindowsPath(text).stem  # It splits at both kinds of slash.
    return text
