import json

import numpy as np
import pytest
import torch
import transformers
from torch.testing import assert_close

from nmndsl import NmnError, parse
from nmndsl.backends.neural.backend import NeuralBackend
from nmndsl.backends.neural.inputs import RegionBatch
from nmndsl.backends.neural.model import Description, NeuralModel
from nmndsl.backends.neural.profile import FeatureProfile
from nmndsl.data.batch import make_batch
from nmndsl.data.features import open_features
from nmndsl.data.question import Question
from nmndsl.data.regions import FeatureSource, Regions
from nmndsl.data.scene_features import SceneFeatures
from nmndsl.data.scenes import Scene, SceneObject, bundled_scenes

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "is", "the", "cup", "##s", "on", "desk", "?"]
ON = parse("answerLogic(verifyRelObj[on](select[cup], select[desk]))")


class Detector(FeatureSource):
    """Random regions, in which each detector favours channels of its own."""

    kind, fingerprint = "detector", ""

    def __init__(self, detector=0, width=64, ids="abcdef"):
        self.favour, self.ids = np.random.default_rng(detector).random(width), ids

    def __getitem__(self, image_id):
        random, count = np.random.default_rng(ord(image_id)), 3 + ord(image_id) % 3
        features = random.random((count, len(self.favour))) * self.favour
        boxes = np.sort(random.random((count, 2, 2)), 1).reshape(count, 4)
        return Regions(features.astype("f4"), boxes.astype("f4"))

    def __contains__(self, image_id):
        return image_id in self.ids

    def __iter__(self):
        return iter(self.ids)

    def __len__(self):
        return len(self.ids)


def make_model(encoder="words", preset="default", vocabulary=("cup", "desk", "on")):
    torch.manual_seed(0)
    description = Description(
        preset=preset,
        width=8,
        encoder=str(encoder),
        features=FeatureProfile.of(Detector()),
        answers=("cup", "desk"),
        vocabulary=vocabulary,
    )
    return NeuralModel(description)


def write_tiny_transformer(folder, kind):
    sizes = {
        "vocab_size": len(WORDS),
        "hidden_size": 12,
        "num_attention_heads": 2,
        "intermediate_size": 8,
    }
    if kind == "lxmert":
        config = transformers.LxmertConfig(
            **sizes, l_layers=1, x_layers=1, r_layers=1, visual_feat_dim=64
        )
    else:
        config = transformers.BertConfig(**sizes, num_hidden_layers=1)
    config.initializer_range = 0.5
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    transformers.BertTokenizer(
        vocab={word: index for index, word in enumerate(WORDS)}
    ).save_pretrained(folder)
    return folder


@pytest.fixture(params=["words", "fasttext", "bert", "lxmert"])
def encoder(request, tmp_path):
    if request.param == "fasttext":
        (tmp_path / "words.vec").write_bytes(b"3 3\r\ncup 1 2 3 \r\ndesk 3 0 1 \r\non 0 1 0 \r\n")
        return tmp_path / "words.vec"
    return (
        "words"
        if request.param == "words"
        else write_tiny_transformer(tmp_path / "hf", request.param)
    )


def encode_questions(model, *questions):
    batch = make_batch(questions, Detector(), spans=True)
    regions = RegionBatch(
        *map(torch.from_numpy, (batch.features, batch.boxes, batch.mask)), batch.image
    )
    regions, texts = model.encoder(batch, regions)
    nodes = batch.plan.nodes_of(0, batch.dags[0])
    return regions, texts.vectors[texts.rows[nodes, 0]]


@pytest.mark.parametrize("preset", ["default", "thesis"])
def test_a_saved_model_answers_alike_alone_and_in_a_batch(encoder, preset, tmp_path):
    model = make_model(encoder, preset).train()
    model.save(tmp_path / "model")
    texts = ["Are the cups on the desk?", "Is it there?", "Is the desk under the cup?"]
    questions = [Question("", text, image, ON) for text, image in zip(texts, "aab", strict=True)]
    together = model(make_batch(questions, Detector(), spans=True)).answers[:, 2].tolist()
    backend = NeuralBackend(NeuralModel.load(tmp_path / "model"), Detector())
    traces = [backend.trace(ON, each.image_id, each.text) for each in questions]
    assert [trace.values[2] for trace in traces] == pytest.approx(together, abs=1e-4)
    assert backend.answer(questions[::-1]) == [trace.answer for trace in traces][::-1]


def test_fasttext_takes_the_mean_of_the_words_that_it_has(tmp_path):
    (tmp_path / "words.vec").write_text("2 3\ncup 1 2 3\ndesk 3 0 1\n")
    found = make_model(tmp_path / "words.vec").encoder.embed_texts(["cup", "cup on desk", "zebra"])
    assert found.tolist() == [[1, 2, 3], [2, 1, 2], [0, 0, 0]]


@pytest.mark.parametrize("noun", ["dog", "theremin", "red cup"])
@pytest.mark.parametrize("is_learned", [True, False])
def test_a_word_without_a_vector_gives_no_answer(tmp_path, noun, is_learned):
    (tmp_path / "words.vec").write_text("1 3\ncup 1 2 3\n")
    backend = NeuralBackend(
        make_model("words" if is_learned else tmp_path / "words.vec"), Detector()
    )
    known, unknown = (parse(f"isThere(select[{each}])") for each in ("Cup", noun))
    trace = backend.trace(unknown, "a")
    assert trace.answer is None and f"no vector for `{noun.split()[0]}`" in trace.reason
    answers = backend.answer([Question("", "", "a", each) for each in (unknown, known)])
    assert answers[0] is None and answers[1] in ("yes", "no")


def test_a_text_is_read_where_it_stands_or_else_alone(tmp_path):
    model = make_model(write_tiny_transformer(tmp_path, "bert"))
    tokenizer, bert = model.encoder.tokenizer, model.encoder.model
    _, (cup, desk, on, _) = encode_questions(model, Question("", "is the cups on?", "a", ON))
    questions = bert(**tokenizer("is the cups on?", return_tensors="pt")).last_hidden_state[0]
    alone = bert(**tokenizer("desk", return_tensors="pt")).last_hidden_state[0]
    assert_close([cup, on, desk], [questions[3:5].mean(0), questions[5], alone[1]])


def test_lxmert_gives_each_question_its_own_regions(tmp_path):
    model = make_model(write_tiny_transformer(tmp_path, "lxmert"))
    text, (features, boxes) = "is the cup on the desk?", Detector()["a"]
    regions, vectors = encode_questions(
        model, Question("", text, "a", ON), Question("", "cup?", "a", ON)
    )
    direct = model.encoder.model(
        **model.encoder.tokenizer(text, return_tensors="pt"),
        visual_feats=torch.from_numpy(features)[None],
        visual_pos=torch.from_numpy(boxes)[None],
    )
    assert_close(regions.features[regions.image[0]], direct.vision_output[0])
    assert_close(vectors[0], direct.language_output[0, 3])
    assert not torch.allclose(*regions.features[regions.image])


@pytest.mark.parametrize(
    ("features", "words"),
    [
        (Detector(detector=1), "another detector"),
        (Detector(width=32), "these have width 32"),
        (SceneFeatures(bundled_scenes()), "these are scene graph features"),
    ],
)
def test_features_of_another_kind_are_refused(features, words):
    assert "x" in NeuralBackend(make_model(), Detector(ids="x"))
    with pytest.raises(NmnError, match=words):
        NeuralBackend(make_model(), features)


def test_real_features_are_known_in_either_layout_and_one_image_at_a_time(gqa):
    objects = open_features(gqa / "objects")
    profile = FeatureProfile.of(objects)
    profile.check_source(open_features(gqa / "sample_obj36.tsv"))

    class One(Detector):
        def __getitem__(self, image_id):
            return objects[image_id]._replace(features=objects[image_id].features[:, self.order])

    One.order = np.arange(2048)
    for image_id in objects:
        profile.check_source(One(ids=[image_id]))
    One.order = np.random.default_rng(0).permutation(2048)
    with pytest.raises(NmnError, match="another detector"):
        profile.check_source(One(ids=list(objects)))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda saved: saved.update(format=2), "format 2"),
        (lambda saved: saved.update(task="generator"), "found a trained generator"),
        (lambda saved: saved["model"]["answers"].reverse(), "was not saved with"),
        (lambda saved: saved.pop("format"), "model.json"),
    ],
)
def test_a_changed_description_is_refused(tmp_path, change, words):
    make_model().save(tmp_path)
    saved = json.loads((tmp_path / "model.json").read_text())
    change(saved)
    (tmp_path / "model.json").write_text(json.dumps(saved))
    with pytest.raises(NmnError, match=words):
        NeuralModel.load(tmp_path)


def test_weights_that_were_cut_short_are_refused(tmp_path):
    make_model().save(tmp_path)
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(NmnError, match="cut short"):
        NeuralModel.load(tmp_path)


def test_scene_features_never_change_between_releases():
    """Saved models were trained on these numbers."""
    objects = SceneObject("1", "cup", ("red",), None, (("on", 1),)), SceneObject("2", "desk")
    features = SceneFeatures({"a": Scene(objects, settings={"place": "office"})}, noise=0.5)
    assert features["a"].features[:, 0].tolist() == pytest.approx([-1.5224, -1.4602], abs=1e-4)
