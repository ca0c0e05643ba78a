"""The generator's network: a Transformer decoder over the words of a frozen encoder."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from attrs import frozen
from torch import Tensor, nn
from torch.nn import functional as F

from nmndsl.generator.lexicon import FORMS, MAX_PHRASE_LENGTH, Entry, Lexicon

_MAX_DISTANCE = 8
"""Distances from the last argument are clamped to this many words."""
_RELATIVE_POSITION_COUNT = 2 * (2 * _MAX_DISTANCE + 1)
_HEAD_COUNT = 4
_POSITION_COUNT = 20
_ENTRY_WIDTH = 32


@frozen
class Shape:
    """The size of the network."""

    width: int
    context_layers: int
    decoder_layers: int
    dropout: float


class Inputs(NamedTuple):
    """A batch of questions. Word 0 is the encoder's start token, and anchors implicit texts."""

    states: Tensor
    """(questions, words, the encoder's width)"""
    lengths: Tensor
    candidates: Tensor
    """(questions, candidates, 4): first word, last word, entry and form. -1 is padding."""


class Memory(NamedTuple):
    """What the decoder reads of each question."""

    words: Tensor
    keys: Tensor
    values: Tensor
    padding: Tensor
    candidates: Tensor
    entries: Tensor

    def select_rows(self, index: Tensor) -> Memory:
        return Memory(*(tensor[index] for tensor in self))


class Context(nn.Module):
    """A bidirectional LSTM, which fits the frozen states to the task."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.forwards = nn.LSTM(width, width // 2, batch_first=True)
        self.backwards = nn.LSTM(width, width // 2, batch_first=True)

    def forward(self, words: Tensor, reversed_indices: Tensor) -> Tensor:
        # Reversing each row within its length keeps padding out, at a third of packing's cost.
        normalized = self.norm(words)
        backwards = self.backwards(_gather_rows(normalized, reversed_indices))[0]
        return words + torch.cat(
            [self.forwards(normalized)[0], _gather_rows(backwards, reversed_indices)], -1
        )


class DecoderLayer(nn.Module):
    """A pre-norm layer whose cross-attention is biased by distance from the last argument."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.own = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.own_out = nn.Linear(width, width)
        self.query = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width + _HEAD_COUNT * _RELATIVE_POSITION_COUNT)
        )
        self.read_out = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, steps: Tensor, memory: Memory, relative_positions: Tensor) -> Tensor:
        query, keys, values = map(self._split_heads, self.own(steps).chunk(3, -1))
        own = F.scaled_dot_product_attention(query, keys, values, is_causal=True)
        steps = steps + self.own_out(own.transpose(1, 2).flatten(2))

        query, position_logits = self.query(steps).tensor_split([steps.shape[-1]], -1)
        bias = self._split_heads(position_logits).gather(
            -1, relative_positions[:, None].expand(-1, _HEAD_COUNT, -1, -1)
        )
        query, keys, values = map(self._split_heads, (query, memory.keys, memory.values))
        scores = query @ keys.mT * query.shape[-1] ** -0.5 + bias
        weights = scores.masked_fill(memory.padding[:, None, None], -torch.inf).softmax(-1)
        steps = steps + self.read_out((weights @ values).transpose(1, 2).flatten(2))
        return torch.add(steps, self.feed(steps))

    def _split_heads(self, values: Tensor) -> Tensor:
        return torch.unflatten(values, -1, (_HEAD_COUNT, -1)).transpose(1, 2)


class Network(nn.Module):
    """Each position predicts a module, then attends to the phrase that is its argument."""

    evidence: Tensor

    def __init__(self, shape: Shape, state_width: int, tokens: int, lexicon: Lexicon) -> None:
        super().__init__()
        width = shape.width
        self.shape = shape
        self.project = nn.Linear(state_width, width)
        self.context = nn.ModuleList(Context(width) for _ in range(shape.context_layers))
        self.norm = nn.LayerNorm(width)
        self.keys_values = nn.Linear(width, 2 * width)
        self.refusal = nn.Linear(width, 1)
        nn.init.zeros_(self.refusal.weight)
        nn.init.constant_(self.refusal.bias, -3.0)

        self.register_buffer("evidence", _compute_entry_features(lexicon.entries), persistent=False)
        self.entry_evidence = nn.Linear(self.evidence.shape[1], _ENTRY_WIDTH)
        self.entry = _make_embedding(len(self.evidence), _ENTRY_WIDTH, 0.0)
        self.form = _make_embedding(len(FORMS) * MAX_PHRASE_LENGTH, _ENTRY_WIDTH, 0.1)

        self.token = _make_embedding(tokens, width, 0.5)
        self.position = _make_embedding(_POSITION_COUNT, width, 0.3)
        self.argument_in = nn.Linear(2 * width + _ENTRY_WIDTH, width, bias=False)
        self.layers = nn.ModuleList(DecoderLayer(width) for _ in range(shape.decoder_layers))
        self.final_norm = nn.LayerNorm(width)
        self.module_out = nn.Linear(width, tokens)
        self.asking = _make_embedding(tokens, width, 0.5)
        self.argument_hidden = nn.Linear(width, width)
        self.argument_out = nn.Linear(width, 2 * (width + _RELATIVE_POSITION_COUNT) + _ENTRY_WIDTH)

    def encode_inputs(self, inputs: Inputs) -> Memory:
        states, lengths, candidates = inputs
        indices = torch.arange(states.shape[1], device=states.device)
        padding = indices >= lengths[:, None]
        reversed_indices = torch.where(padding, indices, lengths[:, None] - 1 - indices)
        words = F.dropout(self.project(states), self.shape.dropout, self.training)
        for layer in self.context:
            words = layer(words, reversed_indices)
        words = self.norm(words)

        first, last, entry, form = candidates.clamp(min=0).unbind(-1)
        if self.training:
            # Entry dropout trains the network to copy unseen phrases.
            is_dropped = torch.rand_like(entry, dtype=words.dtype) < self.shape.dropout
            entry = entry.masked_fill(is_dropped & (first > 0), 0)
        table = self.entry_evidence(self.evidence) + self.entry.weight
        entries = F.embedding(entry, table) + self.form(form * MAX_PHRASE_LENGTH + last - first)
        keys, values = self.keys_values(words).chunk(2, -1)
        return Memory(words, keys, values, padding, candidates, entries)

    def score_refusals(self, memory: Memory) -> Tensor:
        """For each question, the logit that the language cannot express it."""
        pooled = memory.words.masked_fill(memory.padding[..., None], -torch.inf).amax(1)
        logits: Tensor = self.refusal(pooled)
        return logits[:, 0]

    def decode_actions(
        self, memory: Memory, tokens: Tensor, choices: Tensor
    ) -> tuple[Tensor, Tensor]:
        """States and relative word positions before each action, and after the last.

        `choices` holds each action's candidate, or -1 where it has no text."""
        has_text, choices = choices >= 0, choices.clamp(min=0)
        first, last = (
            _gather_rows(memory.candidates, choices)[..., :2] * has_text[..., None]
        ).unbind(-1)
        parts = _gather_rows(memory.words, first), _gather_rows(memory.words, last)
        argument = self.argument_in(torch.cat([*parts, _gather_rows(memory.entries, choices)], -1))
        steps = F.pad(self.token(tokens) + argument * has_text[..., None], (0, 0, 1, 0))
        positions = torch.arange(steps.shape[1], device=steps.device)
        steps = steps + self.position(positions.clamp(max=_POSITION_COUNT - 1))
        first, last = F.pad(first, (1, 0)), F.pad(last, (1, 0))
        relative_positions = _compute_relative_positions(first, last, memory.words.shape[1])
        for layer in self.layers:
            steps = layer(steps, memory, relative_positions)
        return self.final_norm(steps), relative_positions

    def score_arguments(
        self, memory: Memory, steps: Tensor, relative_positions: Tensor, tokens: Tensor
    ) -> Tensor:
        """The argument attention's logits over candidates, for the module of each step."""
        hidden = F.relu(self.argument_hidden(steps) + self.asking(tokens))
        width = steps.shape[-1]
        *ends, by_entry = self.argument_out(hidden).split(width + _RELATIVE_POSITION_COUNT, -1)
        scores: Tensor = by_entry @ memory.entries.mT
        for end, query in enumerate(ends):
            by_word = query[..., :width] @ memory.words.mT * (2 * width**-0.5)
            by_word = by_word + query[..., width:].gather(-1, relative_positions)
            words = memory.candidates[:, None, :, end].clamp(min=0)
            scores = scores + by_word.gather(-1, words.expand_as(scores))
        return scores.masked_fill(memory.candidates[:, None, :, 0] < 0, -torch.inf)


def _compute_relative_positions(first: Tensor, last: Tensor, words: int) -> Tensor:
    """For each step and word: its distance from the last argument, and whether one used it."""
    indices = torch.arange(words, device=first.device)
    steps = torch.arange(first.shape[1], device=first.device)
    latest = (steps * (first > 0)).cummax(1).values
    before, after = (
        indices - first.gather(1, latest)[..., None],
        indices - last.gather(1, latest)[..., None],
    )
    distance = before.clamp(-_MAX_DISTANCE, 0) + after.clamp(0, _MAX_DISTANCE) + _MAX_DISTANCE
    used = ((first[..., None] <= indices) & (indices <= last[..., None])).cumsum(1) > 0
    return 2 * distance + used


def _gather_rows(values: Tensor, index: Tensor) -> Tensor:
    return values.gather(1, index[..., None].expand(-1, -1, values.shape[-1]))


def _make_embedding(count: int, width: int, scale: float) -> nn.Embedding:
    embedding = nn.Embedding(count, width)
    nn.init.normal_(embedding.weight, std=scale)
    return embedding


def _compute_entry_features(entries: Sequence[Entry]) -> Tensor:
    """Count features, which rare entries need for lack of gradients. Row 0 is a new phrase."""
    uses = torch.tensor([entry.uses for entry in entries], dtype=torch.float32)
    seen = torch.tensor([[entry.seen] for entry in entries])
    total = uses.sum(1, keepdim=True)
    share = total / (seen + 0.5)
    columns = [uses / total, uses > 0, share, share.log() / 3, total.log() / 5, total > 0]
    return F.pad(torch.cat(columns, 1), (0, 0, 1, 0))
