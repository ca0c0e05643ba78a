"""Ordering a program's steps as its question mentions them."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any


def sort_in_reading_order(
    steps: Iterable[tuple[int, bool]], get_position: Callable[[list[int]], Any]
) -> list[int]:
    """The indices of postfix `steps`, each given as its input count and whether it is symmetric.

    A symmetric step's inputs are sorted by `get_position`, which takes one branch's indices.
    """
    stack: list[list[int]] = []
    for index, (input_count, is_symmetric) in enumerate(steps):
        start = len(stack) - input_count
        branches = sorted(stack[start:], key=get_position) if is_symmetric else stack[start:]
        stack[start:] = [[*chain(*branches), index]]
    return stack[0]
