"""Noun phrases, each with the expression that selects its referent."""

from collections.abc import Collection
from typing import NamedTuple

from nmndsl.backends import geometry
from nmndsl.lang.registry import find_module
from nmndsl.synthesis import phrasings
from nmndsl.synthesis.builder import (
    HORIZONTAL_SIGNS,
    Expression,
    Link,
    QuestionBuilder,
    reject_unless,
)

_INDEFINITE_AFTER = ("wearing", "holding", "carrying", "with", "eating", "riding")


class Reference(NamedTuple):
    """Words that fit exactly one object of the scene."""

    expression: Expression
    text: str
    is_plural: bool
    noun: str


def build_reference(
    builder: QuestionBuilder,
    target: int,
    depth: int = 0,
    *,
    noun: str | None = None,
    hidden_types: Collection[str] = (),
    excluded_indices: tuple[int, ...] = (),
    allow_pronoun: bool = False,
) -> Reference:
    """Identify `target` through a chain of `depth` relations that avoids `excluded_indices`.

    `hidden_types` holds the attribute types, and `position`, that the text must omit."""
    name = builder.objects[target].name
    plural = builder.ontology.is_plural(name)
    if (
        allow_pronoun
        and not depth
        and (gender := builder.ontology.get_gender(name))
        and builder.draw_bool(0.2)
    ):
        word = "he" if gender == "male" else "she"
        if builder.select_noun(word).value == {target} and not {"gender", "name"} & set(
            hidden_types
        ):
            return Reference(builder.select_noun(word), word, False, word)
    if noun is None:
        categories = builder.corpus.list_categories(name)
        use_category = categories and builder.draw_bool(
            0.45 if "person" in categories and depth else 0.15
        )
        noun = builder.draw_item(categories) if use_category else name
    before = after = ""
    if depth:
        link = builder.draw_link(target, builder.draw_bool(0.8))
        reject_unless(link.other not in excluded_indices)
        inner, after = build_clause(builder, link, depth - 1, plural, (*excluded_indices, target))
        found = builder.traverse_link(link, inner, noun)
    else:
        found = builder.select_noun(noun)
    if len(found.value) > 1 or builder.draw_bool(0.2):
        if not depth and "position" not in hidden_types and builder.draw_bool(0.4):
            found, after = _filter_by_position(builder, target, found)
        else:
            found, before, later = _filter_by_attribute(
                builder, target, found, hidden_types, plural, not after
            )
            after = after or later
    reject_unless(found.value == {target})
    plain = not (before or after or excluded_indices) and builder.draw_bool(0.06)
    article = (
        builder.draw_item(("these", "those") if plural else ("this", "that")) if plain else "the"
    )
    if (
        excluded_indices
        and builder.objects[excluded_indices[-1]].name == name
        and builder.draw_bool(0.7)
    ):
        article = "the other"
    text = f"{article} {before} {render_noun(builder, noun, plural)} {after}"
    return Reference(found, text, plural, noun)


def build_reference_pair(
    builder: QuestionBuilder, first: int, second: int, depth: int, hidden_types: list[str]
) -> tuple[Reference, Reference]:
    """References to two objects that share `depth` relations between them."""
    reject_unless(first != second)
    split = builder.random.randint(0, depth)
    x = build_reference(
        builder, first, split, hidden_types=hidden_types, excluded_indices=(second,)
    )
    return x, build_reference(
        builder, second, depth - split, hidden_types=hidden_types, excluded_indices=(first,)
    )


def build_clause(
    builder: QuestionBuilder,
    link: Link,
    depth: int,
    plural: bool,
    excluded_indices: tuple[int, ...],
) -> tuple[Expression, str]:
    """The other end of a link, and words such as `that is on the desk` or `the cup is on`."""
    relation, name = link.relation, builder.objects[link.other].name
    if link.is_subject and not depth and relation in _INDEFINITE_AFTER and builder.draw_bool(0.6):
        other = Reference(builder.select_noun(name), render_indefinite(builder, name), False, name)
    else:
        other = build_reference(builder, link.other, depth, excluded_indices=excluded_indices)
    verb = phrasings.conjugate_relation(
        relation, not (plural if link.is_subject else other.is_plural)
    )
    verb = verb if builder.draw_bool(0.2) else None
    if not link.is_subject:
        doing = verb or f"{'are' if other.is_plural else 'is'} {relation}"
        return other.expression, f"{builder.draw_item(('', '', 'that'))} {other.text} {doing}"
    if verb:
        return other.expression, f"that {verb} {other.text}"
    is_verb = relation.partition(" ")[0].endswith("ing")
    opened = relation not in ("of", "with") and builder.draw_bool(0.7 if is_verb else 0.3)
    opening = f"{builder.render_template('that')} {'are' if plural else 'is'}" if opened else ""
    return other.expression, f"{opening} {render_relation(builder, relation)} {other.text}"


def _filter_by_position(
    builder: QuestionBuilder, target: int, found: Expression
) -> tuple[Expression, str]:
    box = builder.objects[target].box
    positions = geometry.list_position_bands(box) if box else []
    if not positions:
        return found, ""
    position = builder.draw_item(positions)
    builder.require_clear_bands(found.value, position)
    return builder.apply_module(
        find_module("filter", "position"), (position,), found
    ), builder.render_template(position)


def _filter_by_attribute(
    builder: QuestionBuilder,
    target: int,
    found: Expression,
    hidden_types: Collection[str],
    plural: bool,
    allow_suffix: bool,
) -> tuple[Expression, str, str]:
    """A narrower expression, and the words that go before and after the noun."""
    scene_object, get_attribute_types = (
        builder.objects[target],
        builder.ontology.get_attribute_types,
    )
    usable = [
        word
        for word in scene_object.attributes
        if not any(k in hidden_types for k in get_attribute_types(word))
    ]
    if not usable:
        return found, "", ""
    attribute = builder.draw_item(usable)
    opening = f"that {'are' if plural else 'is'}"
    if allow_suffix and get_attribute_types(attribute) and builder.draw_bool(0.12):
        kind = get_attribute_types(attribute)[0]
        distractor = builder.draw_distractor(scene_object.name, attribute, kind)
        builder.require_decidable(found.value, distractor, kind)
        return (
            builder.apply_module(
                find_module("filter", "attribute", is_negated=True), (distractor,), found
            ),
            "",
            f"{opening} not {render_predicate(builder, distractor)}",
        )
    found = builder.apply_module(find_module("filter", "attribute"), (attribute,), found)
    second = builder.draw_item(usable)
    if allow_suffix and second != attribute and builder.draw_bool(0.1):
        both = f"that {'look' if plural else 'looks'} {attribute} and {second}"
        return builder.apply_module(find_module("filter", "attribute"), (second,), found), "", both
    is_verb = attribute.endswith("ing")
    if attribute in phrasings.PREDICATIVE or (
        allow_suffix and builder.draw_bool(0.7 if is_verb else 0.12)
    ):
        reject_unless(allow_suffix)
        if not is_verb and attribute not in phrasings.PREDICATIVE and builder.draw_bool(0.4):
            return (
                found,
                "",
                f"that {'look' if plural else 'looks'} {render_adjective(builder, attribute)}",
            )
        return found, "", f"{opening} {render_predicate(builder, attribute)}"
    return found, render_adjective(builder, attribute), ""


def render_adjective(builder: QuestionBuilder, attribute: str) -> str:
    """The attribute or, at random, a synonym: `wood` or `wooden`."""
    # The synonyms of `on` are those of the relation: a lamp is not `atop`.
    synonyms = (
        None
        if attribute in builder.ontology.relations
        else builder.ontology.synonyms.get(attribute)
    )
    return builder.draw_item(synonyms) if synonyms and builder.draw_bool(0.3) else attribute


def render_predicate(builder: QuestionBuilder, attribute: str) -> str:
    """The attribute as it follows `is`."""
    if "material" in builder.ontology.get_attribute_types(attribute) and builder.draw_bool(0.7):
        return f"made of {builder.ontology.normalize_word(attribute)}"
    return render_adjective(builder, attribute)


def render_relation(builder: QuestionBuilder, relation: str) -> str:
    return (
        relation.removeprefix("to the ")
        if relation in HORIZONTAL_SIGNS and builder.draw_bool(0.03)
        else relation
    )


def render_noun(builder: QuestionBuilder, noun: str, plural: bool = False) -> str:
    """A program's noun as a question has it: `furniture` becomes `piece of furniture`."""
    if noun in phrasings.COUNT_PHRASES:
        head, of, rest = builder.draw_item(phrasings.COUNT_PHRASES[noun]).partition(" of ")
        return head + "s" * plural + of + rest
    synonyms = builder.ontology.synonyms.get(noun)
    if (
        synonyms
        and builder.draw_bool(0.3)
        and (other := builder.draw_item(synonyms)) not in builder.corpus.names
    ):
        noun = other
    return builder.ontology.pluralize_noun(noun) if plural else noun


def is_countable(builder: QuestionBuilder, noun: str) -> bool:
    return noun in phrasings.COUNT_PHRASES or not builder.ontology.is_mass(noun)


def render_indefinite(builder: QuestionBuilder, noun: str, before: str = "") -> str:
    """`a red cup`, `red cups` or `green grass`."""
    text = f"{before} {render_noun(builder, noun)}".lstrip()
    bare = builder.ontology.is_plural(noun) or not is_countable(builder, noun)
    return text if bare else phrasings.prepend_article(text)
