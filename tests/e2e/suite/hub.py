"""A stand-in for the Hugging Face Hub on loopback, which can be told to misbehave."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    """As the Hub does with a large file, it describes it and redirects to a store."""

    def log_message(self, *_):
        pass

    def reply(self, status, headers=(), body=b""):
        self.send_response(status)
        for name, value in dict(headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        hub, name = self.server, self.path.rpartition("/")[2]
        contents = hub.files.get(name)
        if self.path.startswith("/store/"):
            hub.fetched += [name] if self.command == "GET" else []
            return self.reply(200, {"Content-Length": len(contents)}, contents)
        hub.asked.append(name)
        if mishaps := hub.mishaps.get(name):
            return mishaps.pop(0)(self)
        if contents is None:
            return self.reply(404, {"X-Error-Code": "EntryNotFound"})
        about = {
            "X-Linked-Etag": f'"{hashlib.sha256(contents).hexdigest()}"',
            "X-Linked-Size": len(contents),
        }
        return self.reply(302, about | {"Location": f"/store/{name}", "Content-Length": 0})

    do_HEAD = do_GET


@contextmanager
def serve(cache):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as hub:
        hub.files, hub.mishaps, hub.asked, hub.fetched = {}, {}, [], []
        endpoint = f"HF_ENDPOINT=http://127.0.0.1:{hub.server_port}"
        hub.under = ["env", endpoint, f"CACHE_DIR={cache}", "HF_TOKEN=", "no_proxy=*"]
        hub.under += ["HF_HUB_OFFLINE=", "HF_HUB_DOWNLOAD_TIMEOUT=10"]
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        yield hub
        hub.shutdown()
