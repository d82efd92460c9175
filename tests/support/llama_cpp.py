"""Runs a model in llama.cpp's server, on loopback, to see what it makes of our GGUF files."""

import contextlib
import json
import shutil
import socket
import subprocess
import urllib.request

import pytest
import torch

from tests.support.programs import ROOT, eventually


def server_program():
    own = ROOT / ".deps" / "llama.cpp" / "bin" / "llama-server"
    program = own if own.exists() else shutil.which("llama-server")
    return program or pytest.skip("llama.cpp is absent; ./run test --full installs it if micromamba is there")


class Server:
    def __init__(self, port):
        self.port = port
        self.direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(self, route, **request):
        body = json.dumps(request).encode() if request else None
        with self.direct.open(f"http://127.0.0.1:{self.port}/{route}", body, timeout=300) as reply:
            return json.load(reply)

    def logits(self, ids, strength=None):
        """Of the token after those, less their mean. `strength` is that of the adapter."""
        (model,) = self.ask("v1/models")["data"]
        request = {
            "n_predict": 1,
            "n_probs": model["meta"]["n_vocab"],
            "temperature": 0,
            "cache_prompt": False,
        }
        # A token that is only part of a character would be held back, with its probabilities.
        request["grammar"] = 'root ::= "a"'
        if strength is not None:
            request["lora"] = [{"id": 0, "scale": strength}]
        (step,) = self.ask("completion", prompt=ids.tolist(), **request)["completion_probabilities"]
        tokens = sorted(step["top_logprobs"], key=lambda token: token["id"])
        return centred(torch.tensor([token["logprob"] for token in tokens]))

    def tokens(self, text, add_special=False):
        return self.ask("tokenize", content=text, add_special=add_special, parse_special=True)["tokens"]

    def prompt_tokens(self, messages, **variables):
        """As it would read a conversation."""
        prompt = self.ask("apply-template", messages=messages, chat_template_kwargs=variables)["prompt"]
        return self.tokens(prompt, add_special=True)

    def reply(self, question, **request):
        request = {"temperature": 0, "max_tokens": 48} | request
        answer = self.ask("v1/chat/completions", messages=[{"role": "user", "content": question}], **request)
        return answer["choices"][0]


def centred(logits):
    """Probabilities tell logits only up to a constant."""
    return logits - logits.mean(-1, keepdim=True)


@contextlib.contextmanager
def served(model, *flags):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    exact = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
    small = ["--ctx-size", "256", "--threads", "1", "--parallel", "1", "--no-warmup", "--fit", "off"]
    place = ["--host", "127.0.0.1", "--port", str(port), "--offline"]
    command = [server_program(), "--model", model, "--jinja", *exact, *small, *place, *flags]
    log = model.with_suffix(".log")
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
    server = Server(port)

    def is_ready():
        assert process.poll() is None, log.read_text()[-2000:]
        with contextlib.suppress(OSError):
            return server.ask("health")

    try:
        eventually(is_ready)
        yield server
    finally:
        process.kill()
        process.wait()


def replies(model, questions):
    """The likeliest, in the file's own chat template."""
    with served(model) as server:
        return [server.reply(question)["message"]["content"] for question in questions]
