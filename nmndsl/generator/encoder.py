"""The frozen encoder: one state for each word of a question."""

from collections.abc import Sequence

import torch
from torch import Tensor

from nmndsl.backends.pretrained import load_config, load_text_encoder, load_tokenizer
from nmndsl.generator.example import Words


class Encoder:
    """A Hugging Face text encoder or LXMERT, cut to its first `layers` unless that is 0."""

    def __init__(self, name: str, layers: int, device: torch.device) -> None:
        self.name, self.layers, self.device = name, layers, device
        self.tokenizer = load_tokenizer(name, add_prefix_space=True)
        self.tokenizer.padding_side = "right"
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        config = load_config(name)
        self._is_lxmert = config.model_type == "lxmert"
        if layers and self._is_lxmert:
            config.update({"l_layers": min(layers, config.l_layers), "r_layers": 1, "x_layers": 0})
        elif layers:
            config.num_hidden_layers = min(layers, config.num_hidden_layers)
        model = load_text_encoder(name, config=config)
        self.model = (model.get_encoder() if config.is_encoder_decoder else model).to(device).eval()
        self.width: int = config.hidden_size

    @torch.no_grad()
    def __call__(self, questions: Sequence[Words]) -> Tensor:
        """(questions, 1 + words, width): the start token, then the mean of each word's pieces."""
        pieces = self.tokenizer(
            list(map(list, questions)), is_split_into_words=True, padding=True, truncation=True
        )
        owners = torch.tensor(
            [
                [-1 if word is None else word + 1 for word in pieces.word_ids(row)]
                for row in range(len(questions))
            ],
            device=self.device,
        )
        owners[:, 0].clamp_(min=0)  # Some tokenizers have no start token.
        inputs = {
            key: torch.tensor(pieces[key], device=self.device)
            for key in ("input_ids", "attention_mask")
        }
        if self._is_lxmert:
            # A program does not depend on the image, so LXMERT is shown one blank region.
            config = self.model.config
            widths = {"visual_feats": config.visual_feat_dim, "visual_pos": config.visual_pos_dim}
            for key, width in widths.items():
                inputs[key] = torch.zeros(len(questions), 1, width, device=self.device)
        states: Tensor = self.model(**inputs)[0]
        words = torch.arange(1 + max(map(len, questions)), device=self.device)
        pooling = (owners[:, None] == words[:, None]).to(states.dtype)
        return pooling @ states / pooling.sum(-1, keepdim=True).clamp(min=1)
