"""Runs Ollama's server on loopback, with a home of its own and without its cloud."""

import json
import socket
import subprocess
import urllib.error
import urllib.request

import pytest

from tests.support.programs import ROOT, eventually

PROGRAM = ROOT / ".deps" / "ollama" / "bin" / "ollama"


class Ollama:
    def __init__(self, home):
        if not PROGRAM.exists():
            pytest.skip("Ollama is absent; ./run test --full installs it if micromamba is there")
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"
        self.environment = {"HOME": home, "OLLAMA_HOST": self.address, "OLLAMA_NO_CLOUD": "1"}
        self.log = home / "log"

    def __enter__(self):
        with self.log.open("w") as log:
            self.server = subprocess.Popen([PROGRAM, "serve"], env=self.environment, stdout=log, stderr=log)
        eventually(lambda: self.server.poll() is not None or "Listening on" in self.log.read_text())
        assert self.server.poll() is None, self.log.read_text()
        return self

    def __exit__(self, *_):
        # It then ends the processes that run its models.
        self.server.terminate()
        self.server.wait(60)

    def run(self, command):
        """Returns the name of the model that the command creates."""
        done = subprocess.run(
            [PROGRAM, *command[1:]], env=self.environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stderr
        return command[2]

    def ask(self, route, model, tokens=48, **fields):
        options = {"temperature": 0, "num_predict": tokens, "num_thread": 1, "num_ctx": 2048}
        request = {"model": model, "stream": False, "options": options, "keep_alive": "5s"} | fields
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(
                f"http://{self.address}/api/{route}", json.dumps(request).encode(), 300
            ) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            pytest.fail(f"{error.read()}\n{self.log.read_text()[-3000:]}")

    def chat(self, model, messages, **fields):
        return self.ask("chat", model, messages=messages, **fields)

    def likeliest(self, model, text):
        """The count of the text's tokens, and the highest log-probabilities of the next."""
        # A token that is only part of a character would be held back, and JSON starts with none.
        reply = self.ask(
            "generate", model, 1, prompt=text, raw=True, format="json", logprobs=True, top_logprobs=20
        )
        return reply["prompt_eval_count"], [one["logprob"] for one in reply["logprobs"][0]["top_logprobs"]]

    def prompt(self, model, messages, **fields):
        """The text that the model would be given."""
        return self.chat(model, messages, _debug_render_only=True, **fields)["_debug_info"][
            "rendered_template"
        ]
