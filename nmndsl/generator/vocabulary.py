"""The automaton, lifted from modules to a language model's tokens."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmndsl.errors import UsageError
from nmndsl.generator.lexer import START, LexerState, StepLexer
from nmndsl.lang.automaton import Automaton

type Indices = NDArray[np.intp]
type Position = tuple[int, int]
"""The indices of a lexer state and of an automaton state."""

UNREACHABLE = 1 << 30


class _TokenEdges(NamedTuple):
    """The tokens that are valid in one lexer state. Those with the same effect share an edge."""

    tokens: Indices
    edges: Indices


def decode_vocabulary(tokenizer: Any) -> dict[int, str]:
    """What each ordinary token adds to a decoded text."""

    def decode_tokens(*tokens: int) -> str:
        return str(tokenizer.decode(tokens, clean_up_tokenization_spaces=False))

    # Tokenizers mark spaces in many ways, and drop them at either end. Between two letters that
    # join whatever they touch, a token shows just what it adds.
    special = {*tokenizer.all_special_ids}
    special |= {index for index, added in tokenizer.added_tokens_decoder.items() if added.special}
    ordinary = sorted({*tokenizer.get_vocab().values()} - special)
    for letter in ordinary:
        alone = decode_tokens(letter)
        if (
            alone
            and len(added := decode_tokens(letter, letter)[len(alone) :]) == 1
            and added.isalpha()
        ):
            break
    else:
        raise UsageError("`tokenizer` has no single-letter token, expected at least one")
    texts = {token: decode_tokens(letter, token, letter)[len(alone) : -1] for token in ordinary}
    return {token: text for token, text in texts.items() if text}


class TokenAutomaton:
    """Stores the minimum token count from each position to a complete program."""

    start: Position = (0, 0)

    def __init__(self, automaton: Automaton, texts: Mapping[int, str]) -> None:
        states, table = automaton.build_transition_table()
        # The added last row is a dead state, which the table's -1 then points to.
        successors = np.array([*table, [-1] * len(automaton.modules)])
        lexer_states, state_indices = [START], {START: 0}
        self._token_edges: list[_TokenEdges] = []
        sources: list[int] = []
        targets, results = [], []
        reader = _VocabularyScanner(StepLexer(automaton.modules), texts)
        for source, lexer_state in enumerate(lexer_states):
            edge_of: dict[int, int] = {}
            for (after, modules), tokens in reader.group_tokens_by_effect(lexer_state).items():
                if state_indices.setdefault(after, len(lexer_states)) == len(lexer_states):
                    lexer_states.append(after)
                result = np.arange(len(successors))
                for module in modules:
                    result = successors[result, module]
                edge_of.update(dict.fromkeys(tokens, len(sources)))
                sources.append(source)
                targets.append(state_indices[after])
                results.append(result)
            ordered = np.array(sorted(edge_of.items()), np.intp).reshape(-1, 2)
            self._token_edges.append(_TokenEdges(*np.ascontiguousarray(ordered.T)))
        self._targets = np.array(targets, np.intp)
        self._results = np.array(results, np.intp).reshape(-1, len(successors))

        self._min_token_counts = np.full(
            (len(lexer_states), len(successors)), UNREACHABLE, np.int32
        )
        ends = [
            index for index, lexer_state in enumerate(lexer_states) if lexer_state.phase == "end"
        ]
        answered = [index for index, state in enumerate(states) if state.is_answered]
        self._min_token_counts[np.ix_(ends, answered)] = 0
        origins, firsts = np.unique(sources, return_index=True)
        while sources:
            through = 1 + self._min_token_counts[self._targets[:, None], self._results]
            better = np.minimum(
                self._min_token_counts[origins], np.minimum.reduceat(through, firsts)
            )
            if (better == self._min_token_counts[origins]).all():
                break
            self._min_token_counts[origins] = better

    def get_min_token_count(self, position: Position) -> int:
        """The tokens needed to complete the program from `position`, or `UNREACHABLE`."""
        return int(self._min_token_counts[position])

    def list_allowed_tokens(self, position: Position, budget: int) -> Indices:
        """The tokens after which the program can end within `budget` tokens."""
        lexer_state, state = position
        tokens, edges = self._token_edges[lexer_state]
        min_counts = self._min_token_counts[self._targets, self._results[:, state]]
        allowed: Indices = tokens[(min_counts < budget)[edges]]
        return allowed

    def consume_token(self, position: Position, token: int) -> Position | None:
        lexer_state, state = position
        tokens, edges = self._token_edges[lexer_state]
        index = np.searchsorted(tokens, token)
        if index == len(tokens) or tokens[index] != token:
            return None
        return int(self._targets[edges[index]]), int(self._results[edges[index], state])


class _VocabularyScanner:
    """Runs each token through the lexer."""

    def __init__(self, speller: StepLexer, texts: Mapping[int, str]) -> None:
        self._consume_character = cache(speller.consume_character)
        self._suffixes_by_initial: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for token, text in texts.items():
            self._suffixes_by_initial[text[0]].append((token, text[1:]))
        self._get_suffix_effects = cache(self._consume_suffixes)

    def group_tokens_by_effect(
        self, lexer_state: LexerState
    ) -> dict[tuple[LexerState, tuple[int, ...]], list[int]]:
        """The valid tokens, by their next lexer state and the module names that they complete."""
        tokens_by_effect = defaultdict(list)
        for first in self._suffixes_by_initial if lexer_state.phase != "end" else ():
            after, module = self._consume_character(lexer_state, first)
            for token, last, modules in self._get_suffix_effects(after, first) if after else ():
                tokens_by_effect[last, modules if module is None else (module, *modules)].append(
                    token
                )
        return tokens_by_effect

    def _consume_suffixes(
        self, start: LexerState, first: str
    ) -> list[tuple[int, LexerState, tuple[int, ...]]]:
        return [
            (token, *effect)
            for token, rest in self._suffixes_by_initial[first]
            for effect in self._consume_text(start, rest)
        ]

    def _consume_text(
        self, lexer_state: LexerState, text: str
    ) -> Iterator[tuple[LexerState, tuple[int, ...]]]:
        modules: tuple[int, ...] = ()
        for character in text:
            after, module = self._consume_character(lexer_state, character)
            if after is None:
                return
            lexer_state, modules = after, modules if module is None else (*modules, module)
        yield lexer_state, modules
