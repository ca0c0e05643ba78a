from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nmndsl.backends.exact import ExactBackend, World
from nmndsl.data.ontology import load_ontology
from nmndsl.data.scenes import Scene, SceneObject, read_scenes
from nmndsl.errors import DataError
from nmndsl.lang.checker import parse

ONTOLOGY = load_ontology()


PAIRS = (
    "cup/cups, bus/buses, horse/horses, cookie/cookies, berry/berries, knife/knives, toy/toys, "
    "woman/women, person/people, wine glass/wine glasses, tree leaf/tree leaves, box/boxes, "
    "trench/trenches, gully/gullies, cd/cds, dress/dresses, tomato/tomatoes"
)


@pytest.mark.parametrize("pair", PAIRS.split(", "))
def test_singular_and_plural(pair):
    singular, plural = pair.split("/")
    assert (ONTOLOGY.singularize_noun(plural), ONTOLOGY.pluralize_noun(singular)) == (
        singular,
        plural,
    )
    assert (ONTOLOGY.singularize_noun(singular), ONTOLOGY.pluralize_noun(plural)) == (
        singular,
        plural,
    )


@pytest.mark.parametrize(
    ("name", "category", "holds"),
    [
        ("strawberries", "food", True),
        ("sofa", "furniture", True),
        ("seagull", "animal", True),
        ("racing cars", "vehicle", True),
        ("hot dog", "animal", False),
        ("teddy bear", "bear", False),
        ("glasses", "glass", False),
        ("animal", "dog", False),
    ],
)
def test_kinds(name, category, holds):
    assert (category in ONTOLOGY.get_kinds(name)) == holds


def test_types_and_genders():
    assert ONTOLOGY.get_attribute_types("short") == ("height", "length")
    assert ONTOLOGY.get_attribute_types("wooden") == ("material",)
    assert [*map(ONTOLOGY.get_gender, ["ladies", "old man", "skier"])] == ["female", "male", None]


def test_no_category_is_its_own_kind_and_every_member_is_a_concept():
    for category, members in ONTOLOGY.members.items():
        assert category not in {
            kind for m in members for kind in [m, *ONTOLOGY.list_descendants(m)]
        }
        assert [word for word in (category, *members) if ONTOLOGY.get_concept(word) != word] == []


def test_it_covers_the_names_in_gqa(gqa):
    scenes = read_scenes(gqa / "val_sceneGraphs.json").values()
    names = Counter(scene_object.name for scene in scenes for scene_object in scene.objects)
    listed = set(ONTOLOGY.members)
    assert (
        sum(n for name, n in names.items() if ONTOLOGY.get_kinds(name) & listed)
        > 0.99 * names.total()
    )


def test_a_file_extends_it(tmp_path):
    (tmp_path / "mine.toml").write_text(
        """\ufeff[kinds]
        Fruits = ["Lychees", "durian"]
        [attributes]
        color = "ochre"
        taste = "sweet, sour"
        [synonyms]
        lychee = "litchi"
        [plurals]
        larva = "larvae"
        [scales.sweetness]
        more = "sweeter"
        attributes = ["sour", "sweet"]
        """,
        encoding="utf-8",
    )
    objects = {"lychee": {"attributes": "ochre, sweet"}, "lemon": {}, "larvae": {}}
    scene = Scene.from_record({"objects": objects})
    backend = ExactBackend(scene, load_ontology(tmp_path / "mine.toml"))
    for text, answer in {
        "queryAttr[taste](select[food])": "sweet",
        "queryAttr[color](select[litchis])": "ochre",
        "queryName(select[larva])": "larvae",
        "compare[sweeter](select[lemon], select[lychee])": "lychee",
    }.items():
        assert backend.trace(parse(text)).answer == answer
        assert ExactBackend(scene).trace(parse(text)).answer is None


@pytest.mark.parametrize(
    ("text", "message"),
    [("[kinds\n", "line 1"), ("[knids]\n", "`knids`"), ("[kinds]\nfruit = 3", "kinds")],
)
def test_a_faulty_file_is_refused(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(DataError, match=f"mine.toml.*{message}"):
        load_ontology(tmp_path / "mine.toml")


def load_extension(directory, text):
    (directory / "mine.toml").write_text(text, encoding="utf-8")
    return load_ontology(directory / "mine.toml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing yet\n", "no entries"),
        ('[kinds]\nfruit = ""', "kinds.fruit"),
        ('[kinds]\nfruit = "lychee; durian"', "commas"),
        ('[scales.price]\nnames = ["book", "laptop"]', "comparative"),
        ('[scales.price]\nmore = "dearer"\nnames = ["book, laptop"]', "orders nothing"),
        ('[scales.age]\nnames = ["baby", "baby"]', "two ranks"),
        ('[synonyms]\nport = "left, right"', "`left` and `right`"),
    ],
)
def test_an_entry_with_no_effect_is_refused(tmp_path, text, message):
    with pytest.raises(DataError, match=f"mine.toml.*{message}"):
        load_extension(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "program", "answer"),
    [
        ('[synonyms]\ncup = "mug"\nmug = "beaker."', "queryName(select[beakers])", "cup"),
        ('[synonyms]\nkitty = "cat"', "queryName(select[animal])", "cat"),
        ('[synonyms]\nkitty = "cat"', "queryAttr[type](select[kitty])", "cat"),
        ('[synonyms]\ngrey = "gray"', "isIt[grey](select[cat])", "yes"),
        ('[synonyms]\nhuman = "person"', "queryName(select[she])", "woman"),
        ('[synonyms]\nhue = "color"', "queryAttr[hue](select[cup])", "red"),
        ('[synonyms]\nport = "left"', "answerLogic(verifyPos[port](select[plant]))", "yes"),
        ('[synonyms]\nhuger = "larger"', "compare[huger](select[cup], select[desk])", "desk"),
        ('[synonyms]\nastride = "sitting on"', "whatIs[astride](select[chair])", "woman"),
        ('[synonyms]\nwork_station = "desk"', "queryName(select[work station])", "desk"),
        ('[kinds]\n"pet, companion" = """dog\ncat"""', "queryName(select[companion])", "cat"),
        ('[plurals]\nwoman = "womenfolk"', "queryName(select[women])", "woman"),
        ('[relations]\ngripping = "holding"', "whatIs[gripping](select[cookie])", "woman"),
        ('[kinds]\ngripping = "holding"', "whatIs[gripping](select[cookie])", "woman"),
    ],
)
def test_an_entry_adds_matches(tmp_path, text, program, answer):
    backend = ExactBackend(None, load_extension(tmp_path, text))
    assert backend.trace(parse(program)).answer == answer


NOUNS = ["cat", "cats", "kitty", "sofa", "couch", "racing car", "glasses", "man", "widgets", "mug"]
ATTRIBUTES = ["gray", "grey", "wooden", "ochre", "small"]
synonym_pairs = st.lists(
    st.one_of(st.tuples(*[st.sampled_from(words)] * 2) for words in (NOUNS, ATTRIBUTES)),
    min_size=1,
    max_size=5,
    unique_by=(lambda pair: pair[0], lambda pair: pair[1]),
)


def find_matches(ontology):
    """Each word with each name or attribute that it finds."""
    objects = [SceneObject(noun, noun) for noun in NOUNS]
    objects += [SceneObject(word, "box", (word,)) for word in ATTRIBUTES]
    world = World(Scene(tuple(objects)), ontology)
    nouns = [*NOUNS, "animal", "furniture", "vehicle", "he"]
    matches = {(noun, objects[index].id) for noun in nouns for index in world.select_objects(noun)}
    for index, target in enumerate(objects):
        matches |= {(word, target.id) for word in ATTRIBUTES if world.has_attribute(index, word)}
        matches |= {
            (kind, target.id)
            for kind in ("color", "size")
            if world.get_attribute_values(index, kind)
        }
    return matches


@settings(max_examples=40)
@given(synonym_pairs)
def test_synonyms_are_symmetric_and_transitive_and_only_add_matches(tmp_path_factory, pairs):
    directory = tmp_path_factory.mktemp("ontology")
    matches, reversed_matches = (
        find_matches(
            load_extension(directory, "[synonyms]\n" + "".join(f'"{a}" = "{b}"\n' for a, b in rows))
        )
        for rows in (pairs, [pair[::-1] for pair in reversed(pairs)])
    )
    assert matches == reversed_matches
    assert matches >= find_matches(ONTOLOGY)
    chained = [(a, d) for a, b in pairs for c, d in pairs if b == c]
    assert matches >= {*pairs, *chained}
