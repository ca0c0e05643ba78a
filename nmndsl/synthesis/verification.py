"""Yes-or-no questions on objects that are there. Each recipe aims at the answer `expected`."""

from nmndsl.backends import geometry
from nmndsl.lang.registry import find_module
from nmndsl.synthesis import phrasings
from nmndsl.synthesis.builder import Draft, Expression, Link, QuestionBuilder, reject_unless
from nmndsl.synthesis.references import (
    Reference,
    build_reference,
    build_reference_pair,
    is_countable,
    render_adjective,
    render_indefinite,
    render_noun,
    render_predicate,
)

_POSTFIX_TYPES = ("color", "shape", "size", "length")
"""Types that can follow their value, as in `has round shape`."""
_COMPARED_TYPES = ("color", "color", "color", "color", "material", "material", "shape")


def build_verify_attr(builder: QuestionBuilder, depth: int, expected: bool) -> Draft:
    target = builder.draw_item(builder.indices_with_attributes)
    attribute, kind = _draw_attribute_claim(builder, target, expected)
    x = build_reference(builder, target, depth, hidden_types=[kind], allow_pronoun=True)
    bare = len(x.expression.steps) == 1 and x.noun == builder.objects[target].name
    if bare and attribute not in phrasings.PREDICATIVE and builder.draw_bool(0.15):
        this = builder.draw_item(("these", "those") if x.is_plural else ("this", "that"))
        described = render_indefinite(builder, x.noun, render_adjective(builder, attribute))
        text = builder.render_template("verifyThis", x.is_plural, this=this, x=described)
    elif kind in _POSTFIX_TYPES and x.noun not in ("he", "she") and builder.draw_bool(0.15):
        text = builder.render_template("verifyTyped", x.is_plural, x=x.text, a=attribute, type=kind)
    else:
        text = builder.render_template(
            "verify", x.is_plural, x=x.text, a=render_predicate(builder, attribute)
        )
    return Draft(_verify_attribute(builder, x, attribute, kind), text, (x.noun, attribute))


def build_verify_two_attributes(builder: QuestionBuilder, depth: int, expected: bool) -> Draft:
    target = builder.draw_item(
        [
            index
            for index in builder.indices_with_attributes
            if builder.objects[index].attributes[1:]
        ]
    )
    truths = builder.shuffle_pair(expected, expected or builder.draw_bool(0.8))
    (a, kind), (b, other_kind) = (
        _draw_attribute_claim(builder, target, is_true) for is_true in truths
    )
    reject_unless(kind != other_kind and a != b)
    x = build_reference(builder, target, min(depth, 1), hidden_types=[kind, other_kind])
    both = builder.apply_module(
        find_module("conjunction"),
        (),
        _verify_attribute(builder, x, a, kind),
        _verify_attribute(builder, x, b, other_kind),
    )
    if kind in _POSTFIX_TYPES and other_kind in _POSTFIX_TYPES and builder.draw_bool(0.2):
        types = {"type": kind, "other_type": other_kind}
        text = builder.render_template("verifyTwoTyped", x.is_plural, x=x.text, a=a, b=b, **types)
    else:
        text = builder.render_template(
            "verifyTwo",
            x.is_plural,
            x=x.text,
            a=render_adjective(builder, a),
            b=render_adjective(builder, b),
        )
    return Draft(both, text, min(a, b))


def build_verify_two_objects(builder: QuestionBuilder, depth: int, expected: bool) -> Draft:
    first = builder.draw_item(builder.indices_with_attributes)
    attribute, kind = builder.draw_attribute(first)
    others = [
        index
        for index in builder.indices_with_attributes
        if builder.world.has_attribute(index, attribute) == expected
    ]
    x, y = build_reference_pair(
        builder, *builder.shuffle_pair(first, builder.draw_item(others)), depth, [kind]
    )
    both = builder.apply_module(
        find_module("conjunction"),
        (),
        *(_verify_attribute(builder, reference, attribute, kind) for reference in (x, y)),
    )
    text = builder.render_template(
        "verifyBoth", x=x.text, y=y.text, a=render_predicate(builder, attribute)
    )
    return Draft(both, text, attribute)


def _draw_attribute_claim(builder: QuestionBuilder, target: int, expected: bool) -> tuple[str, str]:
    attribute, kind = builder.draw_attribute(target)
    return attribute if expected else builder.draw_distractor(
        builder.objects[target].name, attribute, kind
    ), kind


def _verify_attribute(
    builder: QuestionBuilder, x: Reference, attribute: str, kind: str
) -> Expression:
    builder.require_decidable(x.expression.value, attribute, kind)
    return builder.apply_module(
        find_module("verification", "attribute"), (attribute,), x.expression
    )


def build_verify_position(builder: QuestionBuilder, depth: int, expected: bool) -> Draft:
    target, axis = builder.draw_item(builder.indices), builder.draw_item(list(geometry.AXES))
    offset = builder.get_center_offset(target, axis)
    reject_unless(abs(offset) > 0.23)
    position = geometry.AXES[axis][(offset > 0) == expected]
    x = build_reference(builder, target, depth // 2, hidden_types=["position"], allow_pronoun=True)
    module = find_module("verification", "position")
    text = builder.render_template(
        module.name, x.is_plural, x=x.text, place=builder.render_template(position)
    )
    return Draft(builder.apply_module(module, (position,), x.expression), text, (x.noun, position))


def build_verify_relation(builder: QuestionBuilder, depth: int, expected: bool) -> Draft:
    is_subject = builder.draw_bool(0.65)
    anchor = builder.draw_linked_object(is_subject)
    relation, name = builder.draw_relation_claim(anchor, is_subject, expected)
    reject_unless(
        relation != "of" and builder.are_unrelated_nouns(name, builder.objects[anchor].name)
    )
    others = builder.select_noun(name)
    known = build_reference(
        builder, anchor, depth, excluded_indices=tuple(others.value), allow_pronoun=is_subject
    )
    link = Link(relation, not is_subject, anchor)
    module = find_module("verification", "relation", link.direction)
    found = builder.apply_module(module, (relation,), known.expression, others)
    if not found.value:
        builder.require_unrelated(link, others.value, {anchor})
    if is_subject:
        definite = len(others.value) == 1 and builder.draw_bool(0.3)
        x, y, plural = (
            known.text,
            f"the {name}" if definite else render_indefinite(builder, name),
            known.is_plural,
        )
    else:
        reject_unless(len(others.value) == 1)
        x, y, plural = f"the {name}", known.text, builder.ontology.is_plural(name)
    if (verb := phrasings.conjugate_relation(relation)) and builder.draw_bool(0.25):
        return Draft(
            found,
            builder.render_template("verifyRelVerb", plural, x=x, verb=verb, y=y),
            (relation, name),
        )
    text = builder.render_template("verifyRelation", plural, x=x, relation=relation, y=y)
    return Draft(found, text, (relation, name))


def build_same_or_different(builder: QuestionBuilder, depth: int, expected: bool) -> Draft:
    is_negated, kind = builder.draw_item((False, True)), builder.draw_item(_COMPARED_TYPES)
    module = find_module("equality", "type", is_negated=is_negated)
    single = [
        (i, found[0])
        for i in builder.indices_with_attributes
        if len(found := builder.world.get_attribute_values(i, kind)) == 1
    ]
    first, value = builder.draw_item(single)
    is_equal = expected != is_negated
    candidates = [
        i
        for i, other in single
        if (other == value if is_equal else builder.are_distinct(other, value))
    ]
    second = builder.draw_item([index for index in candidates if index != first])
    x, y = build_reference_pair(builder, first, second, depth // 2, [kind])
    key = f"{module.name} {kind}" if f"{module.name} {kind}" in phrasings.TEMPLATES else module.name
    text = builder.render_template(key, x.is_plural, x=x.text, y=y.text, type=kind)
    return Draft(
        builder.apply_module(module, (kind,), x.expression, y.expression), text, (module, kind)
    )


def build_all_same_or_different(builder: QuestionBuilder, depth: int, expected: bool) -> Draft:
    module = find_module("uniformity", "type", is_negated=builder.draw_item((False, True)))
    name = builder.objects[builder.draw_item(builder.indices)].name
    kinds = builder.ontology.get_kinds(name)
    if "person" in kinds:
        noun, kind = "person", "gender"
    elif "animal" in kinds or builder.draw_bool(0.3):
        noun, kind = builder.draw_item(builder.corpus.list_categories(name)), "type"
    else:
        noun, kind = (
            builder.ontology.singularize_noun(name),
            builder.draw_item(("color", "color", "material")),
        )
    members = builder.select_noun(noun)
    values = [builder.world.get_attribute_values(index, kind) for index in members.value]
    reject_unless(
        len(values) > 1
        and all(len(member_values) == 1 and member_values != [noun] for member_values in values)
    )
    reject_unless(is_countable(builder, noun))
    type_name, plural = (kind, f"{kind}s")
    if noun == "animal" and builder.draw_bool(0.3):
        type_name = plural = "species"
    text = builder.render_template(
        module.name, xs=render_noun(builder, noun, True), type=type_name, types=plural
    )
    return Draft(builder.apply_module(module, (kind,), members), text, (module, noun, kind))
