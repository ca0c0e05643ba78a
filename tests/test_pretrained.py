"""Pretrained models load completely or not at all."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
import transformers
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

from nmndsl.backends.pretrained import (
    cap_hub_timeout,
    load_model,
    load_text_encoder,
    load_tokenizer,
)
from nmndsl.backends.zeroshot.sources import DETECTOR, RECOGNIZER
from nmndsl.errors import DataError

QUERY_KEY = "encoder.layer.0.attention.self.query.weight"


@pytest.fixture
def bert_directory(tmp_path):
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "cup", "desk"]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(tmp_path / "bert")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.BertConfig(vocab_size=len(tokens), num_hidden_layers=1, **sizes)
    transformers.BertModel(config).save_pretrained(tmp_path / "bert")
    return tmp_path / "bert"


def replace_tensor(directory, key, value):
    path = directory / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items() if name != key}
    save_file(tensors if value is None else {**tensors, key: value}, path, {"format": "pt"})


def tokenize_in_subprocess(name, cache_directory, **environment):
    """huggingface_hub reads its environment variables once, at import."""
    script = (
        "import sys; from nmndsl.backends.pretrained import load_tokenizer;"
        "print(load_tokenizer(sys.argv[1])(['cup', 'desk']).input_ids)"
    )
    environment = os.environ | {"HF_HUB_CACHE": str(cache_directory)} | environment
    command = [sys.executable, "-c", script, name]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("value", "message"),
    [(None, "is missing"), (torch.zeros(4, 8), r"has shape \(4, 8\), expected \(8, 8\)")],
)
def test_a_missing_or_mismatched_tensor_is_an_error(bert_directory, value, message):
    replace_tensor(bert_directory, QUERY_KEY, value)
    with pytest.raises(DataError, match=f"tensor `{QUERY_KEY}` {message}$"):
        load_text_encoder(str(bert_directory))


def test_a_text_encoder_needs_no_pooler(bert_directory):
    replace_tensor(bert_directory, "pooler.dense.weight", None)
    expected = load_file(bert_directory / "model.safetensors")[QUERY_KEY]
    assert load_text_encoder(str(bert_directory)).state_dict()[QUERY_KEY].equal(expected)
    with pytest.raises(DataError, match=r"`pooler\.dense\.weight` is missing"):
        load_model(transformers.BertModel, str(bert_directory))


@pytest.mark.parametrize("model_type", ["bert", "owlvit", "siglip", "roberta", "t5", "lxmert"])
def test_a_directory_without_tokenizer_files_is_an_error(tmp_path, model_type):
    transformers.AutoConfig.for_model(model_type).save_pretrained(tmp_path)
    with pytest.raises(DataError, match=r"has no vocabulary|is not on this computer"):
        load_tokenizer(str(tmp_path))


def test_an_offline_cache_loads_only_with_its_tokenizer(bert_directory, tmp_path):
    repository, commit = tmp_path / "hub" / "models--example--bert", "0" * 40
    snapshot = shutil.copytree(bert_directory, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    complete = tokenize_in_subprocess("example/bert", tmp_path / "hub", HF_HUB_OFFLINE="1")
    assert (complete.stdout, complete.stderr) == ("[[2, 5, 3], [2, 6, 3]]\n", "")
    (snapshot / "tokenizer.json").unlink()
    partial = tokenize_in_subprocess("example/bert", tmp_path / "hub", HF_HUB_OFFLINE="1")
    assert "the tokenizer of `example/bert` has no vocabulary" in partial.stderr


@pytest.mark.models
@pytest.mark.parametrize("name", [DETECTOR, RECOGNIZER])
def test_an_empty_or_partial_cache_is_completed(name, tmp_path):
    from_empty = tokenize_in_subprocess(name, tmp_path)
    cup_ids, desk_ids = json.loads(from_empty.stdout)
    assert cup_ids != desk_ids
    for path in tmp_path.glob("*/snapshots/*/*"):
        if path.name != "config.json":
            path.resolve().unlink()
            path.unlink(missing_ok=True)
    assert tokenize_in_subprocess(name, tmp_path).stdout == from_empty.stdout


@pytest.mark.parametrize(("configured", "expected"), [(10, 10), (1_500_000_000, 2_147_482)])
def test_the_hub_timeout_is_capped_to_what_epoll_accepts(monkeypatch, configured, expected):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", configured)
    cap_hub_timeout()
    assert expected == constants.HF_HUB_ETAG_TIMEOUT
