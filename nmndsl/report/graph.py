"""A program's merged DAG as text, DOT or SVG."""

from nmndsl.lang.program import Program
from nmndsl.lang.types import TYPES
from nmndsl.render.graph import GraphDrawing, merge_nodes
from nmndsl.render.markup import Markup, make_element
from nmndsl.render.style import make_svg
from nmndsl.render.text import format_call, format_numbered_rows
from nmndsl.text import escape_unprintable


def format_graph_text(*programs: Program) -> str:
    """A line for each node: its number, its module with its inputs' numbers, and its type."""
    return "\n\n".join(
        format_numbered_rows(
            (format_call(step, inputs), step.module.output)
            for step, inputs, _ in merge_nodes(program)
        )
        for program in programs
    )


def format_graph_dot(*programs: Program) -> str:
    lines = ["rankdir=LR;", 'node [shape=box, style="rounded,filled", fontname=monospace];']
    first_number = 1
    for nodes in map(merge_nodes, programs):
        for number, node in enumerate(nodes, first_number):
            output = node.step.module.output
            strong, tint = TYPES[output].colours
            label = escape_unprintable(str(node.step))
            label = label.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
            lines.append(
                f'n{number} [label="{label}\\n{output}", color="{strong}", fillcolor="{tint}"];'
            )
            for port, source in enumerate(node.inputs):
                attributes = (
                    f" [label={node.get_port_name(port)}]" if node.get_port_name(port) else ""
                )
                lines.append(f"n{first_number + source} -> n{number}{attributes};")
        first_number += len(nodes)
    return "\n".join(["digraph program {", *(f"  {line}" for line in lines), "}"])


def graph_svg(*programs: Program) -> Markup:
    """The programs' graphs, one under another."""
    groups, width, top = [], 0.0, 0.0
    for program in programs:
        drawing = GraphDrawing(merge_nodes(program))
        groups.append(
            make_element("g", drawing.draw_elements(), transform=f"translate(0 {top:.2f})")
        )
        width, top = max(width, drawing.width), top + drawing.height
    background = make_element("rect", width="100%", height="100%", rx=8, fill="white")
    return make_svg(width, top, "; ".join(map(str, programs)), background, groups)
