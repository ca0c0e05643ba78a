"""Frequencies in a set of scenes, so that false claims are distributed like true ones."""

from collections import defaultdict
from collections.abc import Iterable

from nmndsl.data.ontology import Ontology
from nmndsl.data.scenes import Scene, SceneObject
from nmndsl.synthesis.phrasings import EXCLUDED_CATEGORIES

_MIN_CATEGORY_SIZE = 3
"""With fewer members it is a plain noun to most people, like `hat`."""


class Corpus:
    """Each list has an entry per occurrence, so a uniform draw follows the scenes' frequencies."""

    def __init__(self, scenes: Iterable[Scene], ontology: Ontology) -> None:
        self.ontology = ontology
        self.objects: list[SceneObject] = []
        self.members: dict[str, list[str]] = defaultdict(list)
        """Names by category."""
        self.values: dict[tuple[str, str], list[str]] = defaultdict(list)
        """Attributes by name and type, and under the name "" for all objects."""
        self.endpoint_names: dict[tuple[str, bool], list[str]] = defaultdict(list)
        """For a relation, the names of its subjects (True) and of its objects (False)."""
        self.settings: dict[str, list[str]] = defaultdict(list)
        self._categories: dict[str, list[str]] = {}
        for scene in scenes:
            self._add_scene(scene)
        self.names = {scene_object.name for scene_object in self.objects}

    def _add_scene(self, scene: Scene) -> None:
        self.objects += scene.objects
        for kind, value in scene.settings.items():
            self.settings[kind].append(value)
        for _, name, attributes, _, relations in scene.objects:
            for category in self.list_categories(name):
                self.members[category].append(name)
            if "setting" in self.ontology.get_kinds(name):
                self.settings["place"].append(self.ontology.singularize_noun(name))
            for attribute in attributes:
                for kind in self.ontology.get_attribute_types(attribute):
                    self.values[name, kind].append(attribute)
                    self.values["", kind].append(attribute)
            for relation, other in relations:
                self.endpoint_names[relation, True].append(name)
                self.endpoint_names[relation, False].append(scene.objects[other].name)

    def list_categories(self, name: str) -> list[str]:
        """The hypernyms that a question can use for an object called `name`."""
        if name not in self._categories:
            self._categories[name] = [
                kind
                for kind in self.ontology.list_hypernyms(name)[1:]
                if len(self.ontology.members.get(kind, ())) >= _MIN_CATEGORY_SIZE
                and kind not in EXCLUDED_CATEGORIES
            ]
        return self._categories[name]
