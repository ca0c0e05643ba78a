"""The source formatter, which preserves comments and definitions."""

import json
from bisect import bisect_right
from collections.abc import Mapping
from typing import Literal, NamedTuple

from nmndsl.lang.brackets import find_comments
from nmndsl.lang.checker import Scope, require_no_errors
from nmndsl.lang.expressions import remove_placeholder
from nmndsl.lang.program import Signature, quote_text
from nmndsl.lang.scope import CheckedStatement
from nmndsl.lang.syntax import Call, Def, Expression, Import, Let, Module

type Notation = Literal["nested", "steps"]

WIDTH = 100
_INDENT = "    "
_MAX_INDENT = 20


class _Line(NamedTuple):
    text: str
    offset: int | None
    """Its source offset. A comment attaches to the last line that starts before it."""
    depth: int = 0


def format_source(text: str, to: Notation | None = None, path: str = "<program>") -> str:
    """Format `text`, and convert its programs to the notation `to`. Raises `ProgramError`."""
    scope = Scope()
    lines: list[str] = []
    statements = require_no_errors(scope.check_source(text, path, complete=False))
    modules = {name.lower(): module for name, module in scope.modules.items()}
    for checked in statements:
        source, content = checked.statement
        if content is not None:
            lines += _format_statement(checked, to, modules)
        elif source.text.strip() or (lines and lines[-1]):
            lines.append(source.text.strip())
    return "".join(f"{line}\n" for line in (lines if lines and lines[-1] else lines[:-1]))


def _format_statement(
    checked: CheckedStatement, to: Notation | None, modules: Mapping[str, Signature]
) -> list[str]:
    source, content = checked.statement
    comments = find_comments(source.text) if "#" in source.text else []
    if to and (program := checked.program) is not None:
        lines = [_Line(program.to_nested() if to == "nested" else program.to_steps(), 0)]
    elif isinstance(content, Import):
        lines = [_Line(f"import {json.dumps(content.path.text, ensure_ascii=False)}", 0)]
    elif isinstance(content, Module):
        lines = [_Line(str(modules[content.name.text.lower()]), 0)]
    else:
        assert isinstance(content, Expression | Let | Def)
        head, body = (
            ("", content) if isinstance(content, Expression) else _split_definition(content)
        )
        # What was written on one line stays on one line, as in a file of generated programs.
        max_width = WIDTH - len(head) if "\n" in source.text else None
        format_body = _format_steps if body.is_steps else _format_nested
        first, *rest = format_body(
            body.calls, modules, [offset for offset, _ in comments], max_width
        )
        lines = [_Line(head + first.text, 0), *rest]
    return _attach_comments(lines, comments, source.text)


def _split_definition(content: Let | Def) -> tuple[str, Expression]:
    if isinstance(content, Let):
        return f"let {content.name.text} = ", content.body
    texts = f"[{', '.join(name.text for name in content.texts)}]" if content.texts else ""
    inputs = ", ".join(
        f"{name.text}: {type_name.text.lower()}" for name, type_name in content.inputs
    )
    output = f" -> {content.output.text.lower()}" if content.output else ""
    return f"def {content.name.text}{texts}({inputs}){output} = ", content.body


def _format_call(call: Call, modules: Mapping[str, Signature]) -> tuple[str, str]:
    """The name, in its declared spelling if it is a module's, and the texts."""
    module = modules.get(call.name.lower())
    texts = remove_placeholder(module, call).texts
    words = (quote_text(text) if isinstance(text, str) else f"${text.text}" for text in texts)
    return module.name if module else call.name, ("|" if call.options else ", ").join(words)


def _format_steps(
    calls: list[Call],
    modules: Mapping[str, Signature],
    comment_offsets: list[int],
    max_width: int | None,
) -> list[_Line]:
    steps = ["{}({})".format(*_format_call(call, modules)) for call in calls]
    flat = f"[{', '.join(steps)}]"
    if max_width is None or (
        len(flat) <= max_width and not any(offset < calls[-1].offset for offset in comment_offsets)
    ):
        return [_Line(flat, 0)]
    inner = (_Line(f"{step},", call.offset, 1) for step, call in zip(steps, calls, strict=True))
    return [_Line("[", 0), *inner, _Line("]", None)]


def _format_nested(
    calls: list[Call],
    modules: Mapping[str, Signature],
    comment_offsets: list[int],
    max_width: int | None,
) -> list[_Line]:
    """A call stays on one line if it fits and there is no comment between its inputs."""
    stack: list[list[_Line]] = []
    last = 0
    for call in calls:
        name, texts = _format_call(call, modules)
        head = f"{name}[{texts}]" if texts else name
        first, last = len(stack) - call.arity, max(last, call.offset)
        inputs = stack[first:]
        flat = f"{head}({', '.join(lines[0].text for lines in inputs)})" if inputs else head
        if (
            max_width is None
            or not inputs
            or (
                all(len(lines) == 1 for lines in inputs)
                and len(flat) <= max_width
                and bisect_right(comment_offsets, call.offset)
                == bisect_right(comment_offsets, last)
            )
        ):
            stack[first:] = ([_Line(flat, call.offset)],)
            continue
        wrapped = [_Line(f"{head}(", call.offset)]
        for lines in inputs:
            lines[-1] = lines[-1]._replace(text=f"{lines[-1].text},")
            wrapped += (_Line(text, offset, depth + 1) for text, offset, depth in lines)
        stack[first:] = ([*wrapped, _Line(")", None)],)
    return stack[0]


def _attach_comments(lines: list[_Line], comments: list[tuple[int, str]], source: str) -> list[str]:
    def indent_text(text: str, depth: int) -> str:
        return _INDENT * min(depth, _MAX_INDENT) + text

    blocks = [[indent_text(line.text, line.depth)] for line in lines]
    if comments:
        anchors = [
            (line.offset, index) for index, line in enumerate(lines) if line.offset is not None
        ]
        for offset, comment in comments:
            index = anchors[bisect_right(anchors, (offset, 0)) - 1][1]
            block = blocks[index]
            follows_code = source[source.rfind("\n", 0, offset) + 1 : offset].strip()
            if follows_code and block == [indent_text(lines[index].text, lines[index].depth)]:
                block[0] += f"  {comment}"
            else:
                depth = max(line.depth for line in lines[index : index + 2])
                block.append(indent_text(comment, depth))
    return [line for block in blocks for line in block]
