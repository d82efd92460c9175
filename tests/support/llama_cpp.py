"""Runs a model in llama.cpp's server, on loopback, to see what it makes of our GGUF adapters."""

import contextlib
import json
import shutil
import socket
import subprocess
import urllib.request

import gguf
import pytest
import torch

from tests.support.programs import ROOT, eventually


def server_program():
    own = ROOT / ".deps" / "llama.cpp" / "bin" / "llama-server"
    program = own if own.exists() else shutil.which("llama-server")
    return program or pytest.skip("llama.cpp is absent; ./run test --full installs it if micromamba is there")


def write_base_model(model, tokenizer_folder, path):
    """For a byte-level tokenizer and plain RoPE. The tests check the result against transformers."""
    config = model.config
    architecture = config.model_type.replace("mistral", "llama")
    head_width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(head_width)
    writer.add_value_length(head_width)
    writer.add_rope_dimension_count(head_width)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)

    pieces = json.loads((tokenizer_folder / "tokenizer.json").read_text())["model"]
    spellings = {index: token for token, index in pieces["vocab"].items()}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([spellings.get(index, f"[{index}]") for index in range(config.vocab_size)])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in pieces["merges"]])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], config.num_hidden_layers)
    for name, tensor in model.named_parameters():
        if architecture == "llama" and ("q_proj" in name or "k_proj" in name):
            halves = torch.arange(len(tensor)).view(-1, 2, head_width // 2)
            tensor = tensor[torch.stack([halves[:, 0], halves[:, 1]], dim=-1).flatten()]
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), tensor.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextlib.contextmanager
def served(base, adapter):
    """Yields a function from ids and a strength to the next token's log-probabilities, by id."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    exact = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
    place = ["--host", "127.0.0.1", "--port", str(port), "--offline"]
    command = [server_program(), "-m", base, "--lora", adapter, "-c", "256", "-t", "1", *exact, *place]
    log = base.with_suffix(".log")
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(route, request=None):
        body = request and json.dumps(request).encode()
        with direct.open(f"http://127.0.0.1:{port}/{route}", body) as reply:
            return json.load(reply)

    def is_ready():
        assert process.poll() is None, log.read_text()[-2000:]
        with contextlib.suppress(OSError):
            return ask("health")

    def likeliest(ids, strength):
        request = {"prompt": ids, "n_predict": 1, "n_probs": 20, "temperature": 0, "cache_prompt": False}
        # A token that is only part of a character would be held back, with its probabilities.
        request["grammar"] = 'root ::= "a"'
        (step,) = ask("completion", request | {"lora": [{"id": 0, "scale": strength}]})[
            "completion_probabilities"
        ]
        return {token["id"]: token["logprob"] for token in step["top_logprobs"]}

    try:
        eventually(is_ready)
        yield likeliest
    finally:
        process.kill()
        process.wait()
