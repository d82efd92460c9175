"""Runs Ollama's server on loopback, with a home of its own and without its cloud."""

import json
import socket
import subprocess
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

    def chat(self, model, messages, **fields):
        options = {"temperature": 0, "num_predict": 48, "num_thread": 1, "num_ctx": 512}
        request = {"model": model, "messages": messages, "stream": False, "options": options} | fields
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self.address}/api/chat", json.dumps(request).encode(), 300) as reply:
            return json.load(reply)

    def prompt(self, model, messages, **fields):
        """The text that the model would be given."""
        return self.chat(model, messages, _debug_render_only=True, **fields)["_debug_info"][
            "rendered_template"
        ]
