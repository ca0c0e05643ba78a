"""Retrying a failed batch in parts, so that one faulty question does not lose the others."""

from collections.abc import Callable, Hashable, Sequence

from nmndsl.errors import NmnError, UsageError


def run_isolating_failures[Result, Error: NmnError](
    run_batch: Callable[[Sequence[int]], Sequence[Result]],
    indices: Sequence[int],
    error_type: type[Error],
    on_failure: Callable[[int, Error], None],
    get_group: Callable[[int], Hashable] = lambda _: None,
) -> dict[int, Result]:
    """The results by index. After an `error_type`, each group is retried, then each index.

    An index that fails alone goes to `on_failure`. A `UsageError` is never retried.
    """
    try:
        return dict(zip(indices, run_batch(indices), strict=True))
    except UsageError:
        raise
    except error_type as error:
        failure = error
    if len(indices) == 1:
        on_failure(indices[0], failure)
        return {}
    groups: dict[Hashable, list[int]] = {}
    for index in indices:
        groups.setdefault(get_group(index), []).append(index)
    results: dict[int, Result] = {}
    for part in groups.values() if len(groups) > 1 else ([index] for index in indices):
        results |= run_isolating_failures(run_batch, part, error_type, on_failure, get_group)
    return results
