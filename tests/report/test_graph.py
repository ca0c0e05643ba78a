import json
from itertools import combinations
from xml.etree import ElementTree

from hypothesis import given

from nmndsl.compiler.dag import lower
from nmndsl.lang.checker import parse
from nmndsl.render.graph import merge_nodes
from nmndsl.render.layout import compute_layout
from nmndsl.report.graph import format_graph_dot, format_graph_text, graph_svg
from nmndsl.testing.programs import programs

SHARED = "answerLogic(verifyRelObj[near](filterAttr[Red](select[cup]), select[Cup]))"


def find_elements(drawing, kind):
    return ElementTree.fromstring(drawing).findall(f".//*[@class='{kind}']")


def test_text_merges_equal_steps_and_keeps_the_written_spelling():
    assert format_graph_text(parse(SHARED)).splitlines() == [
        "1  select[cup]               att",
        "2  filterAttr[Red](1)        att",
        "3  verifyRelObj[near](2, 1)  bool",
        "4  answerLogic(3)            ans",
    ]


def test_dot_names_the_inputs_whose_order_matters():
    symmetric = parse("common(select[a], select[b])")
    edges = [line.strip() for line in format_graph_dot(parse(SHARED), symmetric).splitlines()]
    assert [line for line in edges if "->" in line] == [
        "n1 -> n2;",
        "n2 -> n3 [label=A];",
        "n1 -> n3 [label=B];",
        "n3 -> n4;",
        "n5 -> n7;",
        "n6 -> n7;",
    ]


def test_texts_are_escaped():
    text = '<b>&amp;"\\N\x01'
    program = parse(f"queryName(select[{json.dumps(text)}])")
    title = find_elements(graph_svg(program), "node")[0][0]
    assert title.text == str(program.steps[0])
    assert r'label="select[\"<b>&amp;amp;\\\"\\\\N\\u0001\"]\natt"' in format_graph_dot(program)


def test_a_program_displays_in_jupyter():
    assert len(find_elements(parse(SHARED)._repr_svg_(), "node")) == 4


@given(programs())
def test_the_drawing_has_every_node_and_edge_and_no_overlap(program):
    dag, drawing = lower(program), graph_svg(program)
    assert len(find_elements(drawing, "edge")) == sum(len(node.inputs) for node in dag.nodes)
    rects = [node[1].attrib for node in find_elements(drawing, "node")]
    boxes = [[float(rect[key]) for key in ("x", "y", "width", "height")] for rect in rects]
    assert len(boxes) == len(dag.nodes)
    _, _, width, height = map(float, ElementTree.fromstring(drawing).get("viewBox").split())
    assert all(0 < x < width - w and 0 < y < height - h for x, y, w, h in boxes)
    assert all(a[0] != b[0] or abs(a[1] - b[1]) > a[3] for a, b in combinations(boxes, 2))


def test_an_edge_that_skips_a_column_passes_beside_its_nodes():
    columns, rows, lanes = compute_layout([node.inputs for node in merge_nodes(parse(SHARED))])
    assert columns == [0, 1, 2, 3]
    assert list(lanes) == [(0, 1)]
    assert lanes[0, 1] - rows[1] > 0.5


def test_a_drawing_grows_linearly_when_one_node_feeds_every_column():
    def measure_svg_length(count):
        return len(
            graph_svg(parse(f"[{'select(a), ' * (count + 1)}{'fusion, ' * count}queryName]"))
        )

    assert measure_svg_length(200) < 2.2 * measure_svg_length(100)
