"""Traces as text, as JSON and as pages, the last in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from attrs import evolve
from PIL import Image

from nmndsl.backends.base import Trace
from nmndsl.backends.exact import ExactBackend
from nmndsl.data.question import Question
from nmndsl.lang.checker import parse
from nmndsl.render.records import Region
from nmndsl.render.trace_page import render_trace_page
from nmndsl.report.evaluation import evaluate
from nmndsl.report.evaluation_page import render_evaluation_page
from nmndsl.report.text import trace_json, trace_text

MARKUP = '</title></svg><img src=x id="injected">&amp;\x1b'
SOFT = Trace(
    parse("answerLogic(exist(select[cup]))"),
    values=({0: 0.25, 1: 0.9, 2: 0.001}, 0.3, {"yes": 0.3, "no": 0.7}),
    regions=(
        Region("mug", (0.0, 0.0, 0.25, 0.5)),
        Region("cup", (0.5, 0.5, 1.0, 1.0)),
        Region("wall", (0.0, 0.0, 1.0, 1.0)),
    ),
    question="Is there a cup?",
)
MEASUREMENT_SCRIPT = """<script>addEventListener("load", () => {
  const all = selector => [...document.querySelectorAll(selector)];
  const box = element => element.getBoundingClientRect().toJSON();
  document.body.dataset.found = JSON.stringify({
    injected: all("#injected").length,
    heading: all("h1")[0].textContent,
    overflow: document.documentElement.scrollWidth - innerWidth,
    figures: all(".figure > svg").map(box),
    regions: all(".region").map(box),
    text_overflows: all(".node").filter(node => [...node.querySelectorAll("text")].some(
      text => box(text).right > box(node.querySelector("rect")).right)).length,
  });
})</script>"""


class ParsedPage(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(page)

    def handle_starttag(self, name, attributes):
        self.elements.append({"tag": name, **dict(attributes)})

    def handle_data(self, text):
        self.text += text

    def find_elements(self, key, value):
        return [element for element in self.elements if element.get(key) == value]


@pytest.fixture
def photo(tmp_path):
    """Red, with a green lower right quarter once it is turned upright as its EXIF says."""
    image, exif = Image.new("RGB", (400, 300), "red"), Image.Exif()
    image.paste("lime", (0, 0, 200, 150))
    exif[0x0112] = 3
    image.save(tmp_path / "photo.jpg", exif=exif)
    return tmp_path / "photo.jpg"


@pytest.fixture
def browse(tmp_path):
    """Open a page in Chromium; return its measurements and a screenshot."""
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs `chromium` on PATH")

    def load_page(page, width=1100):
        (tmp_path / "page.html").write_text(
            page.replace("</body>", f"{MEASUREMENT_SCRIPT}</body>"), "utf-8"
        )
        flags = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom
            --disable-background-networking --disable-component-update --hide-scrollbars"""
        command = [
            chromium,
            *flags.split(),
            *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
            f"--user-data-dir={tmp_path / 'profile'}",
            f"--window-size={width},900",
            f"--screenshot={tmp_path / 'page.png'}",
            (tmp_path / "page.html").as_uri(),
        ]
        dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
        measurements = re.search(r'data-found="([^"]*)"', dom.stdout)[1]
        with Image.open(tmp_path / "page.png") as screenshot:
            return json.loads(html.unescape(measurements)), screenshot.convert("RGB")

    return load_page


def test_text_ranks_weights_and_omits_small_ones():
    assert trace_text(SOFT).splitlines() == [
        "1  select[cup]     cup (0.90), mug (0.25)",
        "2  exist(1)        false (0.70)",
        "3  answerLogic(2)  no (0.70), yes (0.30)",
        "answer: no",
    ]


def test_a_step_with_only_small_weights_is_not_shown_as_empty():
    trace = evolve(SOFT, values=({0: 0.001, 1: 0.002}, *SOFT.values[1:]))
    assert trace_text(trace).startswith("1  select[cup]     cup (<0.01)\n")


def test_json_has_every_weight():
    record = json.loads(json.dumps(trace_json(SOFT)))
    objects, probability, answers = (step["value"] for step in record["steps"])
    assert objects[0] == {"region": 1, "label": "cup", "box": [0.5, 0.5, 1, 1], "weight": 0.9}
    assert (len(objects), probability, answers) == (3, 0.3, {"no": 0.7, "yes": 0.3})
    assert [step["inputs"] for step in record["steps"]] == [[], [0], [1]]
    assert record["answer"] == "no"


def test_a_page_holds_its_photo_once_and_needs_nothing_else(photo, tmp_path):
    trace = evolve(SOFT, photo=photo)
    page = ParsedPage(render_trace_page(trace, trace))
    assert len(page.find_elements("tag", "image")) == 1
    assert page.find_elements("tag", "script") == []
    ids = {f"#{element['id']}" for element in page.elements if "id" in element}
    links = {element[key] for element in page.elements for key in ("href", "src") if key in element}
    assert all(link in ids or link.startswith("data:") for link in links)
    trace.save(tmp_path / "why.html")
    assert trace._repr_html_() in (tmp_path / "why.html").read_text("utf-8")


def test_a_scene_without_boxes_is_drawn_as_tiles():
    regions = tuple(Region(name) for name in ("mug", "cup", "wall"))
    page = ParsedPage(render_trace_page(evolve(SOFT, regions=regions)))
    assert [element["tag"] for element in page.find_elements("class", "region")] == ["g", "g"]
    assert "wall" in page.text


def test_a_scene_without_regions_reports_why_there_is_no_answer():
    trace = Trace(parse("queryName(select[cup])"), ({}, {}), (), reason="step 1 came up empty")
    assert "step 1 came up empty" in ParsedPage(render_trace_page(trace)).text
    assert trace_text(trace).endswith("no answer\nno answer: step 1 came up empty")


def test_the_report_has_the_tables_and_traces_the_failures():
    program, backend = parse("queryName(relateObj[on](select[laptop]))"), ExactBackend()
    questions = [
        Question("1", "Right?", None, program, "desk"),
        Question("2", MARKUP, None, program, MARKUP),
        Question("3", "Lost?", MARKUP, program, "desk"),
        Question(MARKUP, "Bare?", None, None, "desk", record={"types": {"semantic": MARKUP}}),
    ]
    result = evaluate(questions, backend)
    page = ParsedPage(render_evaluation_page(result, backend))
    assert len(page.find_elements("tag", "table")) == 6
    assert len(page.find_elements("tag", "details")) == 3
    assert len(page.find_elements("class", "steps")) == 1
    assert "25.00%" in page.text
    assert "Right?" not in page.text
    assert page.find_elements("id", "injected") == []
    assert "\x1b" not in page.text + str(result)


def test_in_a_browser_the_weighted_region_of_the_photo_is_highlighted(browse, photo):
    measurements, screenshot = browse(render_trace_page(evolve(SOFT, photo=photo)))
    frame, cup = measurements["figures"][0], measurements["regions"][0]

    def get_pixel(x_fraction, y_fraction):
        x, y = frame["x"] + x_fraction * frame["width"], frame["y"] + y_fraction * frame["height"]
        return screenshot.getpixel((int(x), int(y)))

    assert cup["x"] == pytest.approx(frame["x"] + frame["width"] / 2, abs=2)
    assert cup["bottom"] == pytest.approx(frame["bottom"], abs=2)
    assert get_pixel(0.8, 0.8) == pytest.approx((0, 255, 0), abs=16)
    unweighted, weak = get_pixel(0.75, 0.25)[0], get_pixel(0.1, 0.25)[0]
    assert 80 < unweighted < weak < 200


def test_in_a_narrow_browser_user_text_is_escaped_and_fits(browse):
    long_name = "W" * 80
    trace = Trace(
        parse(f"queryName(filterAttr[{long_name}](select[{json.dumps(MARKUP)}]))"),
        values=({0: 1.0}, {1: 1.0}, {MARKUP: 1.0}),
        regions=(Region(MARKUP, (0.9, 0.9, 1.0, 1.0)), Region(long_name)),
        question=MARKUP,
    )
    measurements, _ = browse(render_trace_page(trace), width=520)
    assert measurements["heading"] == MARKUP.replace("\x1b", "\\x1b")
    assert (measurements["injected"], measurements["overflow"], measurements["text_overflows"]) == (
        0,
        0,
        0,
    )
    assert [figure["height"] > 40 for figure in measurements["figures"]] == [True] * 3
