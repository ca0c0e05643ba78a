"""Questions on whether something is there. Each recipe aims at the answer `expected`."""

from nmndsl.lang.registry import Family, find_module
from nmndsl.synthesis import phrasings
from nmndsl.synthesis.builder import Draft, Expression, Link, QuestionBuilder, reject_unless
from nmndsl.synthesis.references import (
    build_clause,
    is_countable,
    render_adjective,
    render_indefinite,
    render_noun,
    render_predicate,
)

Filter = tuple[bool, str, str]
"""Whether it is negated, its attribute and the attribute's type."""


def build_exist(builder: QuestionBuilder, depth: int, expected: bool) -> Draft:
    filtered = builder.draw_bool(0.55)
    noun, attribute_filter = _draw_description(builder, expected, filtered)
    plural = builder.draw_bool(0.5)
    before, after = _render_filter(builder, attribute_filter, _is_plural(builder, noun, plural))
    x = _render_existential(builder, noun, before, plural)
    text = builder.render_template(
        find_module("existence").name, _is_plural(builder, noun, plural), x=x, clause=after
    )
    return Draft(
        _apply_existence(builder, builder.select_noun(noun), attribute_filter),
        text,
        (noun, attribute_filter),
    )


def build_exist_related(builder: QuestionBuilder, depth: int, expected: bool) -> Draft:
    anchor = builder.draw_linked_object(False)
    relation, name = builder.draw_relation_claim(anchor, False, expected)
    noun = _draw_noun(builder, name)
    reject_unless(
        builder.are_unrelated_nouns(noun, builder.objects[anchor].name) and relation != "of"
    )
    plural = builder.draw_bool(0.55)
    link = Link(relation, True, anchor)
    inner, after = build_clause(builder, link, depth, _is_plural(builder, noun, plural), ())
    found = builder.apply_module(
        find_module("existence"), (), builder.traverse_link(link, inner, noun)
    )
    x = _render_existential(builder, noun, "", plural)
    text = builder.render_template(
        "existRelated", _is_plural(builder, noun, plural), x=x, clause=after
    )
    return Draft(found, text, (noun, relation))


def build_exist_either(builder: QuestionBuilder, depth: int, expected: bool) -> Draft:
    return _build_exist_pair(
        builder,
        "disjunction",
        builder.shuffle_pair(expected, expected and builder.draw_bool(0.25)),
        builder.draw_bool(0.4),
    )


def build_exist_both(builder: QuestionBuilder, depth: int, expected: bool) -> Draft:
    return _build_exist_pair(
        builder,
        "conjunction",
        builder.shuffle_pair(expected, expected or builder.draw_bool(0.75)),
        False,
    )


def _build_exist_pair(
    builder: QuestionBuilder, family: Family, truths: tuple[bool, bool], filtered: bool
) -> Draft:
    first, attribute_filter = _draw_description(builder, max(truths), filtered)
    second, _ = _draw_description(builder, min(truths), False)
    reject_unless(builder.are_unrelated_nouns(first, second))
    first, second = builder.shuffle_pair(first, second)
    sides = [
        _apply_existence(builder, builder.select_noun(noun), attribute_filter)
        for noun in (first, second)
    ]
    plural = builder.draw_bool(0.65)
    before, after = _render_filter(builder, attribute_filter, _is_plural(builder, second, plural))
    x = _render_existential(builder, first, before, plural, family == "disjunction")
    y = (
        render_noun(builder, second, plural)
        if before or plural
        else render_indefinite(builder, second)
    )
    key = "existOr" if family == "disjunction" else "existAnd"
    text = builder.render_template(key, _is_plural(builder, first, plural), x=x, y=y, clause=after)
    return Draft(builder.apply_module(find_module(family), (), *sides), text, min(first, second))


def _draw_description(
    builder: QuestionBuilder, expected: bool, filtered: bool
) -> tuple[str, Filter | None]:
    """A noun and a filter that describe an object here or, for a false claim, a likely one."""
    near_miss = not expected and filtered and builder.draw_bool(0.6)
    here = builder.indices_with_attributes if filtered else builder.indices
    scene_object = (
        builder.objects[builder.draw_item(here)]
        if expected or near_miss
        else builder.draw_item(builder.corpus.objects)
    )
    noun = _draw_noun(builder, scene_object.name)
    if not filtered:
        reject_unless(bool(builder.select_noun(noun).value) == expected)
        return noun, None
    attribute = builder.draw_item(scene_object.attributes)
    kind = builder.draw_item(builder.ontology.get_attribute_types(attribute))
    negated = builder.draw_bool(0.3)
    if negated != near_miss:
        attribute = builder.draw_distractor(scene_object.name, attribute, kind)
    return noun, (negated, attribute, kind)


def _draw_noun(builder: QuestionBuilder, name: str) -> str:
    categories = builder.corpus.list_categories(name)
    return (
        builder.draw_item(categories)
        if categories and builder.draw_bool(0.06)
        else builder.ontology.singularize_noun(name)
    )


def _apply_existence(
    builder: QuestionBuilder, found: Expression, attribute_filter: Filter | None
) -> Expression:
    if attribute_filter:
        negated, attribute, kind = attribute_filter
        builder.require_decidable(found.value, attribute, kind)
        found = builder.apply_module(
            find_module("filter", "attribute", is_negated=negated), (attribute,), found
        )
    return builder.apply_module(find_module("existence"), (), found)


def _render_filter(
    builder: QuestionBuilder, attribute_filter: Filter | None, plural: bool
) -> tuple[str, str]:
    """What goes before the noun and what after."""
    if attribute_filter is None:
        return "", ""
    negated, attribute, _ = attribute_filter
    if negated or attribute in phrasings.PREDICATIVE or builder.draw_bool(0.35):
        verb = "are" if plural else "is"
        return "", f"that {verb} {'not' * negated} {render_predicate(builder, attribute)}"
    return render_adjective(builder, attribute), ""


def _is_plural(builder: QuestionBuilder, noun: str, prefer_plural: bool) -> bool:
    return builder.ontology.is_plural(noun) or (prefer_plural and is_countable(builder, noun))


def _render_existential(
    builder: QuestionBuilder, noun: str, before: str, plural: bool, with_any: bool = True
) -> str:
    """`a red cup`, `red cups` or `any red cups`."""
    if not plural:
        return render_indefinite(builder, noun, before)
    determiner = "any" if with_any and builder.draw_bool(0.6) else ""
    return f"{determiner} {before} {render_noun(builder, noun, True)}"
