"""A stand-in for the Hugging Face hub on loopback, which answers as huggingface_hub expects."""

import contextlib
import hashlib
import json
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

LFS_ENDINGS = (".safetensors", ".bin", ".ckpt", ".gguf")


class Request(NamedTuple):
    method: str
    file: str
    start: int
    token: str | None
    at_store: bool


def checksum(name, content):
    if name.endswith(LFS_ENDINGS):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def tree_entry(name, content):
    entry = {"type": "file", "path": name, "size": len(content), "oid": checksum("", content)}
    if name.endswith(LFS_ENDINGS):
        entry["lfs"] = {"oid": checksum(name, content), "size": len(content), "pointerSize": 130}
    return entry


class Hub:
    """Large files come from a store on a second port, as the real ones come from another host."""

    def __init__(self):
        self.repositories = {}
        self.commit = "c0" * 20
        self.requests = []
        self.required_token = None
        self.stale_token = None
        # Takes a request, and returns None or the status and headers to answer with instead.
        self.trouble = lambda request: None
        self.honours_ranges = True
        self.reachable = True
        # Takes a file's name and the bytes that are due, and returns those to send.
        self.tamper = lambda name, content: content
        # While clear, a reply that was cut short hangs instead of ending.
        self.may_end = threading.Event()
        self.may_end.set()
        self.servers = [self._serve(), self._serve()]
        self.url, self.store_url = (f"http://127.0.0.1:{server.server_port}" for server in self.servers)

    def close(self):
        self.may_end.set()
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def secure(self, folder):
        """Moves the endpoint to HTTPS, and returns its self-signed certificate."""
        key, certificate = folder / "key.pem", folder / "certificate.pem"
        request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=hub -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(
            [*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self.servers.append(self._serve(context))
        self.url = f"https://127.0.0.1:{self.servers[-1].server_port}"
        return certificate

    def add_folder(self, repository, folder):
        files = (path for path in folder.rglob("*") if path.is_file())
        self.repositories[repository] = {str(path.relative_to(folder)): path.read_bytes() for path in files}
        return self.repositories[repository]

    def downloads(self):
        """The requests that were answered with a file's bytes."""
        gets = (request for request in self.requests if request.method == "GET")
        return [request for request in gets if request.at_store or not request.file.endswith(LFS_ENDINGS)]

    def _serve(self, tls=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.hub = self
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        hub = self.server.hub
        parts = unquote(urlsplit(self.path).path).split("/")[1:]
        if parts[0] == "api" and parts[4:5] == ["tree"]:
            files = hub.repositories["/".join(parts[2:4])]
            listing = json.dumps([tree_entry(name, content) for name, content in files.items()])
            return self.reply(200, {"Content-Length": len(listing)}, listing.encode())
        if parts[0] == "api":
            siblings = [{"rfilename": name} for name in hub.repositories["/".join(parts[2:4])]]
            listing = json.dumps({"id": "/".join(parts[2:4]), "sha": hub.commit, "siblings": siblings})
            return self.reply(200, {"Content-Length": len(listing)}, listing.encode())

        files, name = hub.repositories.get("/".join(parts[:2])), "/".join(parts[4:])
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").removesuffix("-"))
        token, at_store = self.headers.get("Authorization"), self.server is hub.servers[1]
        request = Request(self.command, name, start, token, at_store)
        hub.requests.append(request)
        if not hub.reachable:
            return None
        if trouble := hub.trouble(request):
            return self.reply(*trouble)
        if token == f"Bearer {hub.stale_token}":
            return self.reply(401, {"X-Error-Message": "Invalid credentials in Authorization header"})
        if files is None:
            return self.reply(401, {"X-Error-Code": "RepoNotFound"})
        if hub.required_token and not at_store and token != f"Bearer {hub.required_token}":
            return self.reply(401, {"X-Error-Code": "GatedRepo"})
        if name not in files:
            return self.reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": hub.commit})
        if at_store or parts[2] == "resolve-cache":
            return self.send_file(name, files[name], start if hub.honours_ranges else 0)

        told = {"X-Repo-Commit": hub.commit, "X-Linked-Etag": f'"{checksum(name, files[name])}"'}
        if name.endswith(LFS_ENDINGS):
            place = hub.store_url + quote("/" + "/".join(parts))
            return self.reply(302, told | {"X-Linked-Size": len(files[name]), "Location": place})
        return self.reply(307, told | {"Location": self.path.replace("/resolve/", "/resolve-cache/")})

    def send_file(self, name, content, start):
        hub = self.server.hub
        headers = {"Content-Length": len(content) - start}
        if not name.endswith(LFS_ENDINGS):
            headers |= {"ETag": f'W/"{checksum(name, content)}"', "X-Repo-Commit": hub.commit}
        if start > 0:
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        body = hub.tamper(name, content[start:]) if self.command == "GET" else content[start:]
        headers["Content-Length"] = max(headers["Content-Length"], len(body))
        self.reply(206 if start > 0 else 200, headers, body)
        if len(body) < len(content) - start:
            hub.may_end.wait()

    def reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in ({"Content-Length": 0} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            with contextlib.suppress(ConnectionError):
                self.wfile.write(body)
