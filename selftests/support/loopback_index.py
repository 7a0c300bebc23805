"""A package index on the loopback interface, which notes every request."""

import contextlib
import http.server
import io
import re
import threading
import zipfile


def wheel(name, version, *requires):
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(f"{stem}.dist-info/METADATA", "\n".join(metadata) + "\n")
        archive.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{stem}.dist-info/RECORD", "")
    return {f"{stem}-py3-none-any.whl": packed.getvalue()}


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        last = self.path.strip("/").rpartition("/")[2]
        names = [name for name in self.server.wheels if name.startswith(last.replace("-", "_") + "-")]
        body = self.server.wheels.get(last) or "".join(f'<a href="/{n}">{n}</a>' for n in names).encode()
        status = next((code for part, code in self.server.failing.items() if re.search(part, self.path)), None)
        self.send_response(status or (200 if body else 404))
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "max-age=600" if last.endswith(".whl") else "no-cache")
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(wheels):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.wheels, server.asked, server.failing = dict(wheels), [], {}
        server.url = f"http://127.0.0.1:{server.server_port}/simple"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
