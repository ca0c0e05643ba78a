"""The scorers of names, attributes and relations, fitted against scene graphs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from nmndsl.backends.zeroshot.boxes import compute_overlaps
from nmndsl.backends.zeroshot.calibration import Scorer, normalize_weights, sigmoid
from nmndsl.backends.zeroshot.fit.perceptron import (
    fit_scorer,
    minimize_loss,
    to_rounded_list,
    to_tensor,
)
from nmndsl.backends.zeroshot.relations import FAMILIES, compute_pair_features, find_family
from nmndsl.backends.zeroshot.world import Attention, World
from nmndsl.data.boxes import Floats
from nmndsl.data.scenes import Scene

_MATCH_IOU = 0.45
_MIN_SAMPLING_RATE = 0.0005
_PALETTE_DECAY = 3
_MEDIAN_EDGE_LOGIT = 1.0


class Example(NamedTuple):
    world: World
    scene: Scene

    def get_boxes(self) -> Floats:
        return np.array([item.box for item in self.scene.objects], np.float32).reshape(-1, 4)

    def match_regions(self) -> Floats:
        """(objects, regions): each object's one count, shared among the regions that fit it."""
        overlap = compute_overlaps(self.get_boxes(), self.world.boxes)
        return normalize_weights((overlap > _MATCH_IOU) * overlap**4)

    def iterate_attributes(self) -> Iterator[tuple[int, Attention, set[str]]]:
        """Each object that has a region and attributes, as a program would select it."""
        for item, match in zip(self.scene.objects, self.match_regions(), strict=True):
            if item.attributes and match.any():
                stated_words = set(map(self.world.ontology.normalize_word, item.attributes))
                yield int(match.argmax()), self.world.select(item.name), stated_words


def fit_names(examples: Sequence[Example]) -> Scorer:
    rng = np.random.default_rng(0)
    rows = []
    for example in examples:
        features, index = (
            example.world.evidence.compute_name_features(),
            example.world.lexicon.index,
        )
        truth = np.zeros(features.shape[:2], np.float32)
        for item, match in zip(example.scene.objects, example.match_regions(), strict=True):
            if item.name in index:
                truth[:, index[item.name]] += match
        # Nearly all pairs are easy negatives, so those are subsampled and reweighted.
        sampling_rate = np.where(
            truth > 0, 1, np.clip(sigmoid(features[..., 0] - 1.5), _MIN_SAMPLING_RATE, 1)
        )
        is_sampled = rng.random(truth.shape) < sampling_rate
        rows.append(
            (features[is_sampled], truth[is_sampled].clip(0, 1), 1 / sampling_rate[is_sampled])
        )
    features, truth, weights = map(np.concatenate, zip(*rows, strict=True))
    return fit_scorer(features, truth, weights, hidden=16, decay=3)


def fit_attributes(examples: Sequence[Example]) -> tuple[Scorer, dict[str, list[float]]]:
    """The scorer, with an output for colours and one for the other types, and the palette."""
    cases: dict[str, list[tuple[Floats, ...]]] = {}
    for example in examples:
        world, lexicon = example.world, example.world.lexicon
        for region, objects, stated_words in example.iterate_attributes():
            for kind in sorted(
                {kind for word in stated_words for kind in world.ontology.get_attribute_types(word)}
            ):
                words = lexicon.get_values(kind)
                case = (
                    world.compute_attribute_evidence(objects, words)[region, :, :-1],
                    world.compute_prior_logits(objects, words)[region],
                    np.sqrt(world.evidence.encoding.colours[region]),
                    normalize_weights(
                        np.array([word in stated_words for word in words], np.float32)
                    ),
                )
                cases.setdefault(kind, []).append(case)
    batches = {kind: list(map(to_tensor, zip(*rows, strict=True))) for kind, rows in cases.items()}
    colours = examples[0].world.lexicon.get_values("color")
    weights = torch.zeros(batches["color"][0].shape[-1], 2, requires_grad=True)
    palette = torch.zeros(len(colours), batches["color"][2].shape[-1], requires_grad=True)

    def compute_loss() -> torch.Tensor:
        total = _PALETTE_DECAY / 2 * palette.square().sum() + weights.square().sum()
        for kind, (features, prior_logits, histograms, truth) in batches.items():
            logits = features @ weights[:, int(kind != "color")] + prior_logits
            if kind == "color":
                logits = logits + histograms @ palette.T
            total = total - (truth * logits.log_softmax(1)).sum()
        return total

    minimize_loss(compute_loss, [weights, palette])
    scorer = Scorer([[*to_rounded_list(weights), [1.0, 0.0], [0.0, 0.0]]])
    return scorer, dict(zip(colours, to_rounded_list(palette), strict=True))


def fit_has(examples: Sequence[Example]) -> Scorer:
    """Separates each stated attribute from a distractor that is likely for the name."""
    rng = np.random.default_rng(0)
    features, truths, weights = [], [], []
    for example in examples:
        world = example.world
        for region, objects, stated_words in example.iterate_attributes():
            for word in sorted(stated_words):
                words = (word, *world.lexicon.list_distractors(word))
                rates = world.average_by_region(
                    objects, world.lexicon.compute_attribute_rates(words)
                )[region]
                others = normalize_weights(rates.astype(float)) * [
                    candidate not in stated_words for candidate in words
                ]
                if others.any():
                    distractor = words[rng.choice(len(words), p=normalize_weights(others))]
                    features += [
                        world.compute_attribute_features(objects, w)[region]
                        for w in (word, distractor)
                    ]
                    truths += [1, 0]
                    # People seldom ask what the name alone would tell them.
                    weights += [others.sum()] * 2
    return fit_scorer(features, truths, weights)


def fit_relations(examples: Sequence[Example]) -> Scorer:
    rows = []
    for example in examples:
        boxes, normalize_word = example.get_boxes(), example.world.ontology.normalize_word
        edges = np.zeros((len(boxes), len(boxes), len(FAMILIES)), np.float32)
        for subject, item in enumerate(example.scene.objects):
            for relation, other in item.relations:
                name, is_reversed = find_family(normalize_word(relation))
                edges[(other, subject) if is_reversed else (subject, other)][
                    FAMILIES.index(name)
                ] = 1
        near = FAMILIES.index("near")
        edges[..., near] = np.maximum(edges[..., near], edges[..., near].T)
        pairs = ~np.eye(len(boxes), dtype=bool)
        rows.append((compute_pair_features(boxes)[pairs], edges[pairs]))
    features, truth = map(np.concatenate, zip(*rows, strict=True))
    scorer = fit_scorer(features, truth, hidden=24, decay=3)
    # Graphs state few of the edges that hold, so the scale is set by those that they do state.
    logits = scorer(features)
    for index, bias in enumerate(scorer.layers[-1][-1]):
        if truth[:, index].any():
            typical = float(np.median(logits[truth[:, index] > 0, index]))
            scorer.layers[-1][-1][index] = round(bias + max(0, _MEDIAN_EDGE_LOGIT - typical), 4)
    return Scorer(scorer.layers)
