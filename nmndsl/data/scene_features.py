"""Region features made from scene graphs, for training without images."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from hashlib import sha256

import numpy as np
from numpy.typing import NDArray

from nmndsl.data.regions import Appearance, FeatureSource, Regions
from nmndsl.data.scenes import Scene, fingerprint_scenes
from nmndsl.storage.fingerprints import compute_digest

WIDTH = 256
_HORIZONTAL_RELATIONS = ("to the left of", "to the right of")
_WHOLE_IMAGE_BOX = (0.0, 0.0, 1.0, 1.0)


def _create_rng(*key: object) -> np.random.RandomState:
    # NumPy never changes this generator's stream, so a saved model's inputs stay the same.
    return np.random.RandomState(np.frombuffer(sha256(ascii(key).encode()).digest(), np.uint32))


@lru_cache(maxsize=1 << 14)
def _generate_vector(role: str, word: str | int) -> NDArray[np.float32]:
    return _create_rng(role, word).standard_normal(WIDTH).astype(np.float32)


class SceneFeatures(FeatureSource):
    """A region for each object: the sum of fixed random vectors for its facts in the graph.

    These are its name, its attributes, the scene's settings, and for each of its edges the
    relation and a tag that both ends share. Only the boxes encode left and right. `noise` is the
    standard deviation added to each number, where one such vector has 1; an image always gets
    the same noise."""

    kind = "scene graph"

    def __init__(self, scenes: Mapping[str, Scene], noise: float = 0.0) -> None:
        self.scenes, self.noise = scenes, noise

    def __getitem__(self, image_id: str) -> Regions:
        scene = self.scenes[image_id]
        facts: list[set[tuple[str, str | int]]] = [
            {
                ("name", scene_object.name),
                *(("attribute", word) for word in scene_object.attributes),
            }
            for scene_object in scene.objects
        ] or [set()]
        for subject, scene_object in enumerate(scene.objects):
            for relation, target in scene_object.relations:
                if relation not in _HORIZONTAL_RELATIONS:
                    facts[subject] |= {("subject", relation), ("edge to", target)}
                    facts[target] |= {("object", relation), ("edge from", target)}
        features = np.zeros((len(facts), WIDTH), np.float32)
        for row, object_facts in zip(features, facts, strict=True):
            for fact in sorted([*object_facts, *scene.settings.items()]):
                row += _generate_vector(*fact)
        if self.noise:
            features += self.noise * _create_rng("noise", image_id).standard_normal(features.shape)
        boxes = [scene_object.box or _WHOLE_IMAGE_BOX for scene_object in scene.objects] or [
            _WHOLE_IMAGE_BOX
        ]
        return Regions(features, np.array(boxes, np.float32))

    def __contains__(self, image_id: object) -> bool:
        return image_id in self.scenes

    def __iter__(self) -> Iterator[str]:
        return iter(self.scenes)

    def __len__(self) -> int:
        return len(self.scenes)

    @property
    def fingerprint(self) -> str:
        return compute_digest(self.kind, self.noise, fingerprint_scenes(self.scenes))

    def get_appearance(self, image_id: str) -> Appearance:
        scene = self.scenes[image_id]
        return Appearance(
            [scene_object.name for scene_object in scene.objects], None, scene.width / scene.height
        )
