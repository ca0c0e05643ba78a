"""The priors: counts over scene graphs and programs."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from nmndsl.backends.zeroshot.boxes import compute_layouts
from nmndsl.backends.zeroshot.priors import Priors
from nmndsl.backends.zeroshot.relations import find_family
from nmndsl.data.ontology import Ontology
from nmndsl.data.question import Question
from nmndsl.data.scenes import Scene
from nmndsl.lang.program import Step, canonicalize_texts
from nmndsl.lang.registry import get_traits

_MIN_OBJECT_COUNT = 3
_PRIOR_BOX_COUNT = 5


def count_priors(
    scenes: Iterable[Scene], questions: Iterable[Question], ontology: Ontology
) -> Priors:
    boxes = defaultdict(list)
    attributes: dict[str, Counter[str]] = defaultdict(Counter)
    for scene in scenes:
        for item in filter(lambda item: item.box, scene.objects):
            boxes[item.name].append(item.box)
            attributes[item.name].update(map(ontology.normalize_word, item.attributes))
    names = sorted(
        name for name, name_boxes in boxes.items() if len(name_boxes) >= _MIN_OBJECT_COUNT
    )
    layouts = {name: compute_layouts(np.array(boxes[name])) for name in names}
    all_layouts = np.concatenate(list(layouts.values()))

    def compute_moments(name: str) -> list[float]:
        count = len(layouts[name]) + _PRIOR_BOX_COUNT
        mean, square = (
            ((layouts[name] ** power).sum(0) + _PRIOR_BOX_COUNT * (all_layouts**power).mean(0))
            / count
            for power in (1, 2)
        )
        return [round(float(input_index), 2) for input_index in (*mean, *np.sqrt(square - mean**2))]

    counter = _MentionCounter(ontology)
    for question in questions:
        counter.add_question(question)
    relations = defaultdict(list)
    for (relation, subject, other), count in sorted(counter.triples.items()):
        relations[relation].append((subject, other, count))
    return Priors(
        names={name: len(boxes[name]) for name in names},
        mentions={name: counter.nouns[name] for name in names},
        layouts={name: compute_moments(name) for name in names},
        attributes={name: dict(sorted(attributes[name].items())) for name in names},
        relations=dict(relations),
        scenes=dict(sorted(counter.scenes.items())),
    )


class _MentionCounter:
    """Counts presuppositions: `the man wearing a hat` gives the triple (wearing, man, hat)."""

    def __init__(self, ontology: Ontology) -> None:
        self.ontology = ontology
        self.nouns: Counter[str] = Counter()
        self.scenes: Counter[str] = Counter()
        self.triples: Counter[tuple[str, str, str]] = Counter()

    def add_question(self, question: Question) -> None:
        if question.program is None:
            return
        steps, step_inputs = question.program.steps, question.program.list_step_inputs()
        nouns: list[str] = []
        for step, inputs in zip(steps, step_inputs, strict=True):
            nouns.append(self._infer_noun(step, [nouns[input_index] for input_index in inputs]))
        # A noun is learnt late: from the `select` that a relation is fused with, or the answer.
        last = get_traits(steps[-1].module)
        if (last.family, last.role) in (("query", None), ("choice", "noun")) and question.answer:
            nouns[step_inputs[-1][0]] = question.answer
        for index in reversed(range(len(steps))):
            if get_traits(steps[index].module).family in ("intersection", "filter"):
                for input_index in step_inputs[index]:
                    nouns[input_index] = nouns[index]
        for step, noun, inputs in zip(steps, nouns, step_inputs, strict=True):
            self._count_step(
                step, noun, [nouns[input_index] for input_index in inputs], question.answer
            )

    def _infer_noun(self, step: Step, inputs: list[str]) -> str:
        traits = get_traits(step.module)
        if traits.family == "selection":
            return canonicalize_texts(step.texts)[0]
        return "" if traits.family == "traversal" else max(inputs, key=bool, default="")

    def _count_step(self, step: Step, noun: str, inputs: list[str], answer: str | None) -> None:
        traits, texts = get_traits(step.module), canonicalize_texts(step.texts)
        if inputs == ["scene"]:
            is_attribute_query = (traits.family, traits.role) == ("query", "type")
            self.scenes.update(filter(None, [answer] if is_attribute_query else texts))
        if noun and traits.family in ("selection", "traversal") and traits.role != "type":
            self.nouns[noun] += 1
        if traits.role == "relation" and traits.family != "choice":
            ends = [*inputs, noun][:2]
            subject, other = ends if traits.direction == "object" else reversed(ends)
            relation = self.ontology.normalize_word(texts[0])
            if subject and other and find_family(relation).name != "left":
                self.triples[relation, subject, other] += 1
