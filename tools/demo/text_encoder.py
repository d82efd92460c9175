"""The CLIP text encoder.

It learns to keep each word at its own position and to sum up the known words in the padding. The
denoiser then finds the meaning wherever it attends, which saves it most of the work of learning to read.
"""

from pathlib import Path
from random import Random

import torch
from torch import Tensor
from torch.nn import functional
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

from tools.demo.captions import KNOWN_WORDS, caption
from tools.demo.pictures import random_content
from tools.demo.training import Stage, train

WIDTH = 64
POSITIONS = 77
BATCH_SIZE = 16

STAGE = Stage("text_encoder", steps=600, learning_rate=3e-3, average_decay=0.9)


def load_tokenizer(vocabulary: Path) -> CLIPTokenizer:
    return CLIPTokenizer(str(vocabulary / "vocab.json"), str(vocabulary / "merges.txt"))


def token_ids(tokenizer: CLIPTokenizer, captions: list[str]) -> Tensor:
    return torch.tensor(tokenizer(captions, padding="max_length", max_length=POSITIONS).input_ids)


def trained_text_encoder(tokenizer: CLIPTokenizer, work: Path) -> CLIPTextModel:
    torch.manual_seed(0)
    encoder = CLIPTextModel(
        CLIPTextConfig(
            hidden_size=WIDTH, intermediate_size=2 * WIDTH, num_hidden_layers=2, num_attention_heads=2
        )
    )
    known_ids = torch.tensor(tokenizer.convert_tokens_to_ids([f"{word}</w>" for word in KNOWN_WORDS]))
    # The table stays frozen, so words that training never met look just like the fillers that it did.
    embeddings = encoder.get_input_embeddings().weight.requires_grad_(False).normal_(std=0.05)
    embeddings[known_ids] = 2 * torch.nn.init.orthogonal_(torch.empty(len(known_ids), WIDTH))

    def batch_loss(random: Random) -> Tensor:
        ids = token_ids(tokenizer, [caption(random_content(random), random) for _ in range(BATCH_SIZE)])
        words = embeddings[ids]
        summary = (words * torch.isin(ids, known_ids)[..., None]).sum(dim=1, keepdim=True)
        is_padding = (ids == tokenizer.pad_token_id)[..., None]
        target = functional.layer_norm(words + summary * is_padding, (WIDTH,))
        return functional.mse_loss(encoder(ids).last_hidden_state, target)

    train(STAGE, encoder, batch_loss, work)
    return encoder.requires_grad_(False)
