"""The keys of a scene record, their aliases, and the test for keys that are only metadata."""

import re
from typing import Any

from nmndsl.data.json_stream import format_excerpt
from nmndsl.data.keys import build_aliases, find_misspelled_key, normalize_key, parse_word_set
from nmndsl.data.scene_words import is_attribute, is_attribute_type, is_relation
from nmndsl.errors import DataError

OBJECTS_KEYS = parse_word_set("objects, nodes, entities, items")
IMAGE_ID_KEYS = ("image id", "imageid", "img id", "scene id", "id")
OBJECT_ID_KEYS = parse_word_set("id, object id, obj id, node id")
NAME_KEYS = parse_word_set("""
    name, names, label, labels, class, class name, category, category name, type, kind, object,
    object name, noun""")
ATTRIBUTES_KEYS = parse_word_set("""
    attributes, attribute, attrs, attr, properties, props, features, traits, tags, adjectives,
    characteristics, appearance, states, status, action, actions, expression, emotion""")
RELATIONS_KEYS = parse_word_set("""
    relations, relation, relationships, relationship, rels, edges, links, triples, triplets, facts,
    connections, spatial relations, spatial relationships""")
BOX_KEYS = parse_word_set("""
    box, boxes, bbox, bboxes, bounding box, bounding boxes, boundingbox, bounds, rect,
    xywh, xyxy""")
GEOMETRY_KEYS = parse_word_set("position, pos, location, coordinates, coords, size, dimensions")
DESCRIPTION_KEYS = parse_word_set("description, desc, caption, details")
EDGE_FIELDS = build_aliases(
    subject="subject, subject id, subj, source, source id, from, src, head",
    relation="name, relation, relationship, predicate, rel, type, label, relation type",
    target="object, objects, object id, obj, target, targets, target id, to, dst, tail",
)

_METADATA_WORDS = parse_word_set("""
    metadata, meta, id, ids, uid, uuid, index, idx, score, scores, confidence, conf, prob,
    probability, source, synset, synsets, note, notes,
    remark, remarks, memo, todo, comment, comments, url, uri, path, file,
    filename, license, author, annotator, creator, detector, model, dataset, split, version, date,
    timestamp, created, updated, title, schema, iscrowd, verified, camera, photographer,
    language""")
_CONTENT_WORDS = parse_word_set("""
    x, y, w, h, width, height, box, bbox, boxes, center, centre, centroid, position, pos, coords,
    coordinates, location, point, points, polygon, corners, region, count, quantity, number, amount,
    parent, child, children, not, negated, negative, exists, present, support, owner, container""")
_KNOWN_KEYS = OBJECTS_KEYS | parse_word_set(
    "name, attributes, color, material, relations, width, height, place, weather, location"
)
_WORDS = re.compile(r"[^\W\d_]{2}[^/\\:@.]*\.?|[^\W\d_]")
_CODE = re.compile(r"\S*\d\S*")


def is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str | list | dict) and not value)


def is_metadata_key(key: str) -> bool:
    """Whether `key` is about the annotation, not the image: `score`, `track_id`, `_private`."""
    words = normalize_key(key).split()
    if (
        key.startswith(("_", "$"))
        or words in ([], ["info"])
        or words[0] in ("created", "updated", "annotated")
    ):
        return True
    stem = " ".join(words[:-1])
    return words[-1] in _METADATA_WORDS and not (stem == "parent" or is_relation(stem))


def validate_unused_key(key: str, value: Any, path: str, hint: str) -> None:
    """Raise `DataError` unless leaving out `key` loses no attribute, relation or box."""
    if is_metadata_key(key):
        return
    name = normalize_key(key)
    if (expected_key := find_misspelled_key(name, _KNOWN_KEYS)) not in (None, name):
        raise DataError(f"`{path}`: unknown key; did you mean `{expected_key}`?")
    is_content_key = (
        not _CONTENT_WORDS.isdisjoint(name.split())
        or is_attribute(name)
        or is_attribute_type(name)
        or is_relation(name)
    )
    if not is_empty(value) and (is_content_key or _has_content(value)):
        raise DataError(
            f"`{path}`: cannot read {format_excerpt(value)}; {hint}, or move it under `metadata`"
        )


def _has_content(value: Any) -> bool:
    """False for a number, a date, a URL or a code, none of which a program can refer to."""
    if isinstance(value, str):
        return bool(_WORDS.fullmatch(value.strip())) and not _CODE.fullmatch(value)
    return isinstance(value, list | dict)
