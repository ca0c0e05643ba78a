"""nmn cache"""

import json
from typing import Annotated

from typer import Argument, Option

from nmndsl.cli.options import Json
from nmndsl.errors import UsageError
from nmndsl.files import get_cache_root


def run_command(
    kinds: Annotated[
        list[str] | None, Argument(help="Only these kinds, such as stores or photos.")
    ] = None,
    clear: Annotated[bool, Option("--clear", help="Delete the entries not in use.")] = False,
    as_json: Json = False,
) -> None:
    """Show what the cache holds, or clear it.

    Example: nmn cache stores --clear
    """
    from nmndsl.storage import cache

    kinds = list(dict.fromkeys(kinds or cache.ENTRY_PATTERNS))
    if unknown := [kind for kind in kinds if kind not in cache.ENTRY_PATTERNS]:
        raise UsageError(
            f"unknown kind `{unknown[0]}`; expected one of {', '.join(cache.ENTRY_PATTERNS)}, "
            "with --clear to delete it"
        )
    limit = cache.get_store_limit()
    freed_bytes = sum(entry.byte_count for entry in cache.clear_cache(kinds)) if clear else 0
    sizes = {kind: [entry.byte_count for entry in cache.list_entries([kind])] for kind in kinds}
    if as_json:
        usage = {kind: {"entries": len(sizes[kind]), "bytes": sum(sizes[kind])} for kind in kinds}
        summary = {"directory": str(get_cache_root()), "store_limit": limit, "freed": freed_bytes}
        print(json.dumps({**summary, "kinds": usage}))
        return
    print(f"{get_cache_root()} (stores are limited to {cache.format_size(limit)})")
    print(f"{'kind':<12}{'entries':>8}{'size':>12}")
    for kind in kinds:
        print(f"{kind:<12}{len(sizes[kind]):>8,}{cache.format_size(sum(sizes[kind])):>12}")
    if clear:
        suffix = "; the rest is in use or holds other files" if any(sizes.values()) else ""
        print(f"freed {cache.format_size(freed_bytes)}{suffix}")
