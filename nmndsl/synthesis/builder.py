"""Building a program on one scene, with every step's value known as it grows."""

from collections import defaultdict
from collections.abc import Hashable, Sequence, Set
from random import Random
from typing import Any, NamedTuple

from nmndsl.backends import geometry
from nmndsl.backends.closed_texts import UnreadableTextError
from nmndsl.backends.exact import Objects, World
from nmndsl.backends.exact.kernels import KERNELS
from nmndsl.lang.program import Signature, Step
from nmndsl.lang.registry import Direction, find_module
from nmndsl.synthesis import phrasings
from nmndsl.synthesis.corpus import Corpus

SPATIAL_RELATIONS = {
    "to the left of": "to the right of",
    "to the right of": "to the left of",
    "above": "below",
    "below": "above",
}
"""The relations that follow from boxes, each with its opposite."""
HORIZONTAL_SIGNS = {"to the left of": -1, "to the right of": 1}
_MARGIN = 0.03
"""A box centre within this distance of a position's limit is ambiguous."""


class SampleRejectedError(Exception):
    """The attempt gives no unambiguous question; the sampler retries."""


class Expression(NamedTuple):
    steps: tuple[Step, ...]
    values: tuple[Any, ...]

    @property
    def value(self) -> Any:
        return self.values[-1]


class Draft(NamedTuple):
    expression: Expression
    text: str
    topic: Hashable
    """The key within which answers are balanced: what could predict the answer."""


class Link(NamedTuple):
    """An edge, relative to one of its endpoints."""

    relation: str
    is_subject: bool
    other: int

    @property
    def direction(self) -> Direction:
        return "subject" if self.is_subject else "object"


def reject_unless(condition: object) -> None:
    if not condition:
        raise SampleRejectedError


class QuestionBuilder:
    """One scene, and the draws and checks that every kind of question needs."""

    def __init__(self, world: World, corpus: Corpus, random: Random) -> None:
        self.world, self.corpus, self.random = world, corpus, random
        self.ontology, self.objects = world.ontology, world.scene.objects
        self.indices = range(world.scene_index)
        self.indices_with_attributes = [
            index for index in self.indices if self.objects[index].attributes
        ]
        self._selection_cache: dict[str, Expression] = {}
        self._links: dict[tuple[int, bool], tuple[list[Link], list[Link]]] = defaultdict(
            lambda: ([], [])
        )
        parts = world.select_objects("body part")
        for subject, scene_object in enumerate(self.objects):
            for relation, other in scene_object.relations:
                spatial = relation in SPATIAL_RELATIONS
                if spatial and (subject in parts or other in parts):
                    continue  # Nobody asks what is to the left of an ear.
                if relation not in phrasings.EXCLUDED_RELATIONS and other != subject:
                    self._links[subject, True][spatial].append(Link(relation, True, other))
                    self._links[other, False][spatial].append(Link(relation, False, subject))
        self._linked_indices = {
            role: [index for index in self.indices if self._links[index, role][0]]
            for role in (False, True)
        }

    def draw_bool(self, probability: float) -> bool:
        return self.random.random() < probability

    def draw_item[Item](self, items: Sequence[Item]) -> Item:
        if not items:
            raise SampleRejectedError
        return items[int(self.random.random() * len(items))]

    def shuffle_pair[Item](self, first: Item, second: Item) -> tuple[Item, Item]:
        return (first, second) if self.draw_bool(0.5) else (second, first)

    def render_template(self, key: str, plural: bool = False, /, **slots: str) -> str:
        return phrasings.render_template(self.random, key, plural, **slots)

    def apply_module(
        self, module: Signature, texts: tuple[str, ...], *inputs: Expression
    ) -> Expression:
        steps: tuple[Step, ...] = ()
        values: tuple[Any, ...] = ()
        arguments: tuple[Any, ...] = texts
        for input_steps, input_values in inputs:
            steps += input_steps
            values += input_values
            arguments += input_values[-1:]
        try:
            value = KERNELS[module.name](self.world, *arguments)
        except UnreadableTextError:
            raise SampleRejectedError from None
        return Expression((*steps, Step(module, texts)), (*values, value))

    def select_noun(self, noun: str) -> Expression:
        if noun not in self._selection_cache:
            self._selection_cache[noun] = self.apply_module(
                find_module("selection", "noun"), (noun,)
            )
        return self._selection_cache[noun]

    def traverse_link(self, link: Link, other: Expression, noun: str | None) -> Expression:
        """The objects of a noun, or any, that stand to `other` as the link's owner does."""
        related = self.apply_module(
            find_module("traversal", "relation", link.direction), (link.relation,), other
        )
        if noun is None:
            return related
        candidates = self.select_noun(noun)
        self.require_unrelated(link, candidates.value - related.value, other.value)
        return self.apply_module(find_module("intersection"), (), related, candidates)

    def require_unrelated(self, link: Link, owners: Set[int], others: Set[int]) -> None:
        """Graphs omit many left and right edges, so a missing one counts only if boxes agree."""
        sign = HORIZONTAL_SIGNS.get(link.relation, 0) * (1 if link.is_subject else -1)
        for owner in owners if sign else ():
            for other in others:
                a, b = self.objects[owner].box, self.objects[other].box
                reject_unless(
                    not (a and b and (a[0] + a[2] - b[0] - b[2]) / 2 * sign > 2 * _MARGIN)
                )

    def draw_linked_object(self, is_subject: bool) -> int:
        """An object to start a chain from. Most edges are spatial, so favour the rest."""
        involved = self._linked_indices[is_subject]
        return self.draw_item(involved if involved and self.draw_bool(0.6) else self.indices)

    def draw_link(self, index: int, is_subject: bool, spatial: float = 0.4) -> Link:
        """One of an object's edges, spatial with probability `spatial` if it has both kinds."""
        others, spatial_links = self._links[index, is_subject]
        return self.draw_item(others if others and not self.draw_bool(spatial) else spatial_links)

    def draw_relation_claim(self, index: int, is_subject: bool, expected: bool) -> tuple[str, str]:
        """A relation and the name at its other end: true if `expected`, else plausible."""
        relation, _, other = self.draw_link(index, is_subject)
        if expected:
            return relation, self.objects[other].name
        if relation in SPATIAL_RELATIONS and self.draw_bool(0.7):
            # The noun is in the scene, so only the relation decides the answer.
            if self.draw_bool(0.5):
                return SPATIAL_RELATIONS[relation], self.objects[other].name
            return relation, self.objects[self.draw_item(self.indices)].name
        return relation, self.draw_item(
            self.corpus.endpoint_names.get((relation, not is_subject), ())
        )

    def draw_attribute(self, index: int, kinds: Sequence[str] = ()) -> tuple[str, str]:
        """One of an object's attributes and its type, which is one of `kinds` if given."""
        get_attribute_types = self.ontology.get_attribute_types
        pairs = [
            (word, kind)
            for word in self.objects[index].attributes
            for kind in get_attribute_types(word)
        ]
        return self.draw_item([pair for pair in pairs if pair[1] in kinds] if kinds else pairs)

    def draw_distractor(self, name: str, attribute: str, kind: str) -> str:
        """Another value of the type, which things of this name tend to have."""
        values = self.corpus.values
        for pool in (values.get((name, kind)), values.get(("", kind)), self.ontology.values[kind]):
            for _ in range(3 if pool else 0):
                word = self.draw_item(pool or ())
                if self.are_distinct(word, attribute):
                    return word
        raise SampleRejectedError

    def are_distinct(self, first: str, second: str) -> bool:
        first, second = self.ontology.normalize_word(first), self.ontology.normalize_word(second)
        return first != second and (first, second) not in phrasings.NEAR_SYNONYMS

    def require_decidable(self, objects: Objects, attribute: str, kind: str) -> None:
        """Each object has the attribute, or else has others of its type that rule it out."""
        for index in objects:
            if not self.world.has_attribute(index, attribute):
                values = self.world.get_attribute_values(index, kind)
                reject_unless(values and all(self.are_distinct(word, attribute) for word in values))

    def are_unrelated_nouns(self, first: str, second: str) -> bool:
        """Whether neither is the other, or a kind of it."""
        get_concept, get_kinds = self.ontology.get_concept, self.ontology.get_kinds
        return get_concept(first) not in get_kinds(second) and get_concept(second) not in get_kinds(
            first
        )

    def get_center_offset(self, index: int, axis: str) -> float:
        """How far a centre is past the midline, toward the right or the bottom."""
        box = self.objects[index].box
        if box is None:
            raise SampleRejectedError
        return geometry.compute_center(box)[axis == "vposition"] - 0.5

    def require_clear_bands(self, objects: Objects, position: str) -> None:
        axes = [axis for axis, sides in geometry.AXES.items() if position in (*sides, "middle")]
        limit = 0.15 if position == "middle" else 0.2
        for index in objects:
            reject_unless(
                all(
                    abs(abs(self.get_center_offset(index, axis)) - limit) > _MARGIN for axis in axes
                )
            )
