"""The categories that GQA's scorer assigns to a question."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from nmndsl.compiler.dag import lower
from nmndsl.data.gqa import count_semantic_steps
from nmndsl.data.question import Question
from nmndsl.lang.program import Program
from nmndsl.lang.registry import Family, Traits, find_module, get_traits
from nmndsl.text import normalize_text

_STRUCTURAL_TYPES: dict[Family | None, str] = {
    "choice": "choose",
    "equality": "compare",
    "uniformity": "compare",
    "comparison": "compare",
    "conjunction": "logical",
    "disjunction": "logical",
}


class GqaCategories(NamedTuple):
    """A field is None if the record does not determine it."""

    structural: str | None
    semantic: str | None
    module: str | None
    steps: int | None
    words: int | None


def classify_gqa_question(question: Question, program: Program | None) -> GqaCategories:
    """Classify a question that is run as `program`, which is annotated or generated."""
    reference_program = question.program or program
    return GqaCategories(
        get_label(question.record, "types", "structural")
        or (get_structural_type(reference_program) if reference_program else None),
        get_label(question.record, "types", "semantic"),
        program.steps[-1].module.name if program else None,
        count_semantic_steps(question.record.get("semantic"))
        or (count_steps(reference_program) if reference_program else None),
        len(question.text.split()) or None,
    )


def get_label(record: Mapping[str, Any], group: str, key: str) -> str | None:
    """A word such as `types.semantic`, if the record has it."""
    labels = record.get(group)
    word = labels.get(key) if isinstance(labels, dict) else None
    return normalize_text(word) or None if isinstance(word, str) else None


def is_common_question(question: Question, categories: GqaCategories) -> bool:
    detailed = get_label(question.record, "types", "detailed")
    return "common" in detailed if detailed else categories.module == find_module("comparison").name


def get_structural_type(program: Program) -> str:
    """GQA's structural type, which follows from the step that decides the answer."""
    last_module = program.steps[-1].module
    if get_traits(last_module).family == "conversion" and last_module.inputs:
        last_module = program.steps[-2].module
    return _STRUCTURAL_TYPES.get(
        get_traits(last_module).family, "verify" if last_module.output == "bool" else "query"
    )


def count_steps(program: Program) -> int:
    """The reasoning steps that GQA would count in this program. A shared branch counts once."""
    nodes = lower(program).nodes
    traits = [get_traits(node.module) for node in nodes]
    counted_indices = {len(nodes) - 1}
    for node, node_traits in zip(nodes, traits, strict=True):
        inputs = list(node.inputs)
        nouns = [index for index in inputs if traits[index].family == "selection"]
        # In GQA, a relation and the `select` of its noun are one step.
        is_relation = node_traits.role == "relation" and len(inputs) == 2
        if nouns and (is_relation or node_traits.family == "intersection"):
            inputs.remove(nouns[-1])
        counted_indices.update(inputs)
    return max(1, sum(_is_reasoning_step(traits[index]) for index in counted_indices))


def _is_reasoning_step(traits: Traits) -> bool:
    is_naming = (traits.family, traits.role) in (("query", None), ("choice", "noun"))
    return not is_naming and traits.family not in ("existence", "conversion", "intersection")
