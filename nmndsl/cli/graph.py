"""nmn graph"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nmndsl.cli.arguments import PROGRAM_HELP, read_programs
from nmndsl.errors import UsageError
from nmndsl.files import is_gzip_path
from nmndsl.outputs import Output, validate_output_paths, write_output


class Format(StrEnum):
    TEXT = "text"
    DOT = "dot"
    SVG = "svg"


_FORMAT_BY_SUFFIX = {".svg": Format.SVG, ".dot": Format.DOT, ".gv": Format.DOT, ".txt": Format.TEXT}


def run_command(
    program: Annotated[str, Argument(help=PROGRAM_HELP)],
    output: Annotated[
        Path | None, Option("-o", "--output", help="Write to a .svg, .dot, .gv or .txt file.")
    ] = None,
    to: Annotated[Format | None, Option(help="The format, whatever the file's name.")] = None,
) -> None:
    """Show a program as a graph, with equal subexpressions merged.

    Example: nmn graph 'queryName(relateObj[on](select[laptop]))' -o program.svg
    """
    from nmndsl.report.graph import format_graph_dot, format_graph_text, graph_svg

    validate_output_paths([program], [(output, Output.GRAPH)])
    uncompressed_path = output.with_suffix("") if output and is_gzip_path(output) else output
    output_format = to or (
        _FORMAT_BY_SUFFIX.get(uncompressed_path.suffix.lower())
        if uncompressed_path
        else Format.TEXT
    )
    if output_format is None:
        raise UsageError(
            f"{output}: end the name in one of {', '.join(_FORMAT_BY_SUFFIX)}, or give --to"
        )
    format_graph = {
        Format.TEXT: format_graph_text,
        Format.DOT: format_graph_dot,
        Format.SVG: graph_svg,
    }[output_format]
    graph = format_graph(*read_programs(program))
    if output:
        write_output(output, Output.GRAPH, f"{graph}\n")
    else:
        print(graph)
