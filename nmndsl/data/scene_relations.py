"""A scene's relations, in their layouts in JSON, resolved to object indices."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from nmndsl.data.json_stream import format_excerpt
from nmndsl.data.keys import normalize_key
from nmndsl.data.scene_keys import EDGE_FIELDS, is_empty, is_metadata_key, validate_unused_key
from nmndsl.data.scene_words import (
    ARTICLES,
    MAX_PHRASE_WORDS,
    NEGATIONS,
    is_relation,
    normalize_relation,
)
from nmndsl.errors import DataError, suggest_spelling

type Edge = tuple[int, str, int]
"""The subject's index, the relation and the target's index."""

_PREDICATE = re.compile(r"\s*([\w -]+)\(([^(),]+),([^(),]+)\)\s*")
_ARROWS = re.compile(r"\s*(?:-+>|--|\u2192)\s*")
_TRUTH_KEYS = ("value", "truth", "holds", "valid", "true", "is true")
_EDGE_HINT = 'write a relation inside its subject, as in "relations": {"on": "desk"}'


class ObjectIndex:
    """Finds an object by its id, by its id in any letter case, or else by its name."""

    def __init__(self, objects: Iterable[tuple[str, Iterable[str]]]) -> None:
        self._by_id: dict[str, int] = {}
        self._by_folded_id: dict[str, list[int]] = {}
        self._by_name: dict[str, list[int]] = {}
        for index, (object_id, names) in enumerate(objects):
            self._by_id[object_id] = index
            self._by_folded_id.setdefault(normalize_key(object_id), []).append(index)
            for name in set(map(normalize_key, names)):
                self._by_name.setdefault(name, []).append(index)

    def find_all(self, reference: Any) -> list[int]:
        if isinstance(reference, bool) or not isinstance(reference, str | int | float):
            return []
        text = reference if isinstance(reference, str) else str(reference).removesuffix(".0")
        if text in self._by_id:
            return [self._by_id[text]]
        if text.startswith("-"):
            return []
        folded = normalize_key(text)
        indices = self._by_folded_id.get(folded) or self._by_name.get(folded)
        article, _, noun = folded.partition(" ")
        if not indices and article in ARTICLES:
            indices = self._by_folded_id.get(noun) or self._by_name.get(noun)
        return indices or []

    def find_one(self, reference: Any, path: str) -> int:
        indices = self.find_all(reference)
        if len(indices) == 1:
            return indices[0]
        if indices:
            raise DataError(
                f"`{path}`: {len(indices)} objects are named `{reference}`; "
                "refer to one by its `id`"
            )
        text = reference if isinstance(reference, str) else format_excerpt(reference)
        message = f"`{path}` refers to `{text}`, which is not in the scene"
        raise DataError("; ".join(filter(None, [message, suggest_spelling(text, self._by_name)])))

    def find_targets(self, value: Any, path: str) -> list[int]:
        """The objects in a reference, a list of references or a comma-separated string."""
        if isinstance(value, str) and not self.find_all(value):
            value = value.split(",")
        references = value if isinstance(value, list) else [value]
        return [self.find_one(reference, path) for reference in references]

    def split_target(self, phrase: str) -> tuple[str, str] | None:
        """`on the desk` gives `on` and `the desk`, if the scene has a desk."""
        words = phrase.strip().removesuffix(".").split()
        for index in range(1, len(words) if len(words) <= MAX_PHRASE_WORDS else 0):
            relation, target = " ".join(words[:index]), " ".join(words[index:])
            if is_relation(normalize_relation(relation)) and self.find_all(target):
                return relation, target
        return None


def read_edges(value: Any, owner: int | None, objects: ObjectIndex, path: str) -> Iterator[Edge]:
    """The edges under a key of the object `owner`, or of the scene if that is None."""
    if isinstance(value, list) and not _is_tuple(value, owner, objects):
        for index, entry in enumerate(value):
            yield from read_edges(entry, owner, objects, f"{path}[{index}]")
    elif isinstance(value, list):
        subject = owner if len(value) == 2 else objects.find_one(value[0], path)
        relation, target = value[-2:]
        if objects.find_all(relation) and objects.find_all(target):
            raise DataError(f"`{path}`: {format_excerpt(value)} names no relation; {_EDGE_HINT}")
        if objects.find_all(relation):
            relation, target = target, relation
        yield from build_edges(subject, relation, objects.find_targets(target, path), path)
    elif isinstance(value, str) and (call := _PREDICATE.fullmatch(value)):
        yield from read_edges([call[i].strip() for i in (2, 1, 3)], owner, objects, path)
    elif isinstance(value, str) and len(parts := _ARROWS.split(value)) == 3:
        yield from read_edges(parts, owner, objects, path)
    elif isinstance(value, str):
        for phrase in filter(str.strip, value.split(",")):
            yield from _read_phrase(phrase, owner, objects, path)
    elif isinstance(value, dict):
        fields = {EDGE_FIELDS.get(normalize_key(str(key))) for key in value}
        read = _read_edge_record if "relation" in fields else _read_edge_mapping
        yield from read(value, owner, objects, path)
    elif value is not None:
        raise DataError(f"`{path}`: cannot read {format_excerpt(value)}; {_EDGE_HINT}")


def build_edges(subject: int | None, relation: Any, targets: list[int], path: str) -> list[Edge]:
    name = normalize_relation(relation) if isinstance(relation, str) else ""
    if subject is None or not name or not targets:
        raise DataError(f"`{path}`: a relation needs a subject, a name and a target; {_EDGE_HINT}")
    if not NEGATIONS.isdisjoint(name.split()):
        raise DataError(f"`{path}`: `{name}` is negated; list only the relations that hold")
    return [(subject, name, target) for target in targets]


def _is_tuple(value: list[Any], owner: int | None, objects: ObjectIndex) -> bool:
    """Whether `value` is one edge, as `["cup", "on", "desk"]` or in an object `["on", "desk"]`."""
    if len(value) != 3 and (len(value) != 2 or owner is None):
        return False
    if isinstance(value[0], list | dict):
        return False
    return any(objects.find_all(entry) for entry in value) or " " not in str(value[0])


def _read_phrase(phrase: str, owner: int | None, objects: ObjectIndex, path: str) -> list[Edge]:
    """`cup on desk`, or in an object `on desk`."""
    if parts := objects.split_target(phrase):
        words, subject = parts[0].split(), owner
        for index in range(len(words) - 1, 0, -1):
            if objects.find_all(prefix := " ".join(words[:index])):
                subject, words = objects.find_one(prefix, path), words[index:]
                break
        return build_edges(subject, " ".join(words), [objects.find_one(parts[1], path)], path)
    raise DataError(
        f"`{path}`: {format_excerpt(phrase)} is no relation between objects; {_EDGE_HINT}"
    )


def _read_edge_record(
    record: dict[Any, Any], owner: int | None, objects: ObjectIndex, path: str
) -> Iterator[Edge]:
    """`{"name": "on", "object": "7"}`, with or without a subject."""
    fields: dict[str, Any] = {}
    for key, value in record.items():
        name = normalize_key(str(key))
        field = EDGE_FIELDS.get(name)
        if name == "source" and not objects.find_all(value) and (owner, len(record)) != (None, 3):
            continue  # The annotation's source, not the edge's.
        if name == "weight" and isinstance(value, int | float):
            continue
        is_qualifier = isinstance(value, bool) or (name in _TRUTH_KEYS and value in (0, "0", -1))
        if field is None and is_qualifier and not is_metadata_key(str(key)):
            raise DataError(f"`{path}.{key}`: a relation cannot be qualified; {_EDGE_HINT}")
        if field is None:
            validate_unused_key(str(key), value, f"{path}.{key}", _EDGE_HINT)
        elif fields.setdefault(field, value) != value:
            raise DataError(
                f"`{path}.{key}`: the {field} is already {format_excerpt(fields[field])}"
            )
    subject = objects.find_one(fields["subject"], path) if "subject" in fields else owner
    if "target" in fields:
        targets = objects.find_targets(fields["target"], path)
    else:
        targets = [] if owner is None or subject == owner else [owner]
    yield from build_edges(subject, fields["relation"], targets, path)


def _read_edge_mapping(
    mapping: dict[Any, Any], owner: int | None, objects: ObjectIndex, path: str
) -> Iterator[Edge]:
    """In an object, targets by relation. In a scene, relations by subject or pairs by relation."""
    for key, value in mapping.items():
        key_path = f"{path}.{key}"
        if is_empty(value):
            continue
        if owner is not None:
            is_reversed = objects.find_all(key) and isinstance(value, str) and is_relation(value)
            relation, target = (value, key) if is_reversed else (key, value)
            yield from build_edges(
                owner, relation, objects.find_targets(target, key_path), key_path
            )
        elif isinstance(value, list) and is_relation(normalize_relation(str(key))):
            for pair in value if isinstance(value[0], list) else [value]:
                if not isinstance(pair, list) or len(pair) != 2:
                    raise DataError(
                        f"`{key_path}`: expected [subject, target], not {format_excerpt(pair)}"
                    )
                yield from read_edges([pair[0], key, pair[1]], None, objects, key_path)
        else:
            yield from read_edges(value, objects.find_one(key, path), objects, key_path)
