"""Finding the images that are the same, whatever their ids."""

from collections import Counter
from collections.abc import Sequence
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nmndsl.data.regions import Regions
from nmndsl.data.scenes import Scene
from nmndsl.storage.columns import KEY_COLUMN, load_column
from nmndsl.training.store import Store

_NO_KEY = 0
_DISTINCTIVE_BOX_COUNT = 3
"""Unrelated images do not agree on this many boxes by chance."""
_COMPARED_CHANNELS = 64


def _hash_parts(*parts: object) -> int:
    content = sha256()
    for part in parts:
        is_array = isinstance(part, np.ndarray)
        content.update(np.ascontiguousarray(part).data if is_array else ascii(part).encode())
    return int.from_bytes(content.digest()[:8])


def compute_image_keys(
    image_id: str, regions: Regions, scene: Scene | None, is_scene_derived: bool
) -> list[int]:
    """Four hashes. Two images are the same if they have any nonzero one in common.

    The first two find equal regions or an equal scene under any id. The others find the same id
    with features that were saved in half precision, or with other attributes and edges."""
    keys = [_hash_parts(*regions), _NO_KEY, _NO_KEY, _NO_KEY]
    if not is_scene_derived:
        with np.errstate(over="ignore"):
            rounded = regions.features[:, :_COMPARED_CHANNELS].astype(np.float16)
        keys[2] = _hash_parts(image_id, rounded)
    if scene is not None:
        labels = [ascii((item.name, item.box)) for item in scene.objects]
        box_count = len({item.box for item in scene.objects if item.box})
        # Different photos can have the same graph if it has few boxes.
        if is_scene_derived or box_count >= _DISTINCTIVE_BOX_COUNT:
            keys[1] = _hash_parts(_canonicalize_scene(scene, labels))
        if box_count >= _DISTINCTIVE_BOX_COUNT:
            keys[3] = _hash_parts(image_id, sorted(labels))
    return keys


def _canonicalize_scene(scene: Scene, labels: list[str]) -> tuple[Any, ...]:
    """The scene without its object ids, and in an order that does not depend on the file's."""
    objects = [
        (
            label,
            sorted(item.attributes),
            sorted([(name, labels[to]) for name, to in item.relations]),
        )
        for label, item in zip(labels, scene.objects, strict=True)
    ]
    return sorted(objects), sorted(scene.settings.items())


def _derive_image_keys(stores: Sequence[Store]) -> NDArray[np.uint64]:
    """Keys for stores without the column. Features are read only where the boxes are equal."""
    images = []
    for store in stores:
        starts, boxes = (load_column(store.folder, name) for name in ("regions_starts", "boxes"))
        for image_id, image_boxes in zip(
            store.features.ids, np.split(boxes, starts[1:-1]), strict=True
        ):
            images.append((store.features, image_id, image_boxes, _hash_parts(image_boxes)))
    counts, keys = Counter(key for *_, key in images), []
    for features, image_id, boxes, key in images:
        # Noise is seeded by the image id, so it makes the features of equal scenes differ.
        is_decisive = counts[key] == 1 or (
            features.noise and len(np.unique(boxes, axis=0)) >= _DISTINCTIVE_BOX_COUNT
        )
        keys.append([key if is_decisive else _hash_parts(*features[image_id])])
    return np.array(keys, np.uint64)


def group_images(*stores: Store) -> list[NDArray[np.intp]]:
    """For each store, a group index per image. Images that are the same are in one group."""
    if all(store.input_fingerprint for store in stores):
        keys = np.concatenate([load_column(store.folder, KEY_COLUMN) for store in stores])
    else:
        keys = _derive_image_keys(stores)
    images = np.nonzero(keys != _NO_KEY)[0]
    key_indices = np.unique(keys[keys != _NO_KEY], return_inverse=True)[1]
    groups = np.arange(len(keys))
    while True:  # Connected components: propagate the smallest index through the shared keys.
        smallest = np.full(len(images), len(keys))
        np.minimum.at(smallest, key_indices, groups[images])
        if np.array_equal(smallest[key_indices], groups[images]):
            break
        np.minimum.at(groups, images, smallest[key_indices])
    return np.split(groups, np.cumsum([len(store.features) for store in stores])[:-1])
