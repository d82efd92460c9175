"""Runs a built program without loading LibTorch again, which is a third of a short run.

A server is the program itself, stopped by fork_server.cpp before any code of its own has run. Each run is a
fork of it, with the test's streams, working folder and environment.
"""

import atexit
import os
import socket
import struct
import subprocess
import tempfile
from pathlib import Path

LIBRARY = Path(__file__).resolve().parents[2] / "build" / "lib" / "fork-server.so"
# No library reads these while it loads. A change to any other variable starts a new server.
READ_LATER = ("PYTEST_", "XDG_", "HF_", "SIMULATED_GPU_")
# Set this where resident memory is measured: a fork's leaves out the pages that loading touched.
COLD_STARTS = "TEST_COLD_STARTS"

_servers = {}


def _loading_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith(READ_LATER)}


class _Server:
    def __init__(self, program):
        self.environment = _loading_environment()
        # The loader splits LD_PRELOAD at spaces, which the checkout's path may have.
        first = {"LD_LIBRARY_PATH": str(LIBRARY.parent), "LD_PRELOAD": LIBRARY.name}
        loader = {name: ":".join(filter(None, [own, os.getenv(name)])) for name, own in first.items()}
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                [program], stdin=theirs, stdout=subprocess.DEVNULL, env=self.environment | loader
            )

    def close(self):
        self._socket.close()
        self._process.wait()

    def run(self, command):
        words = [str(len(command)), os.getcwd(), *command, *map("=".join, os.environ.items())]
        request = b"".join(os.fsencode(word) + b"\0" for word in words)
        reading, writing = os.pipe()
        with open(reading) as output, tempfile.TemporaryFile("w+") as errors, open(os.devnull) as nothing:
            socket.send_fds(self._socket, [request], [nothing.fileno(), writing, errors.fileno()])
            os.close(writing)
            stdout = output.read()
            (status,) = struct.unpack("i", self._socket.recv(4))
            errors.seek(0)
            return subprocess.CompletedProcess(
                command, os.waitstatus_to_exitcode(status), stdout, errors.read()
            )


@atexit.register
def _close_servers():
    """The time of their runs counts as the tests' only once they have been waited for."""
    for server in _servers.values():
        server.close()


def run(command, **options):
    """As subprocess.run, with the output captured as text."""
    if options or COLD_STARTS in os.environ or not LIBRARY.exists():
        return subprocess.run(command, capture_output=True, text=True, **options)
    key = (command[0], os.getenv("LD_PRELOAD"))
    # Out of the table while it runs, so that an interrupted run's answer is never taken for the next one's.
    server = _servers.pop(key, None)
    if server and server.environment != _loading_environment():
        server.close()
        server = None
    server = server or _Server(command[0])
    result = server.run(command)
    _servers[key] = server
    return result
