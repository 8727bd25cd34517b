"""A STAC API, a token service and a file server on loopback. `python -m tests.stac_server FOLDER` prints its port.

FOLDER holds `items.json`, the files, and `faults.json`: for a part of a path, what happens to its next requests.
"""

import json
import sys
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

TOKEN = "sv=2021&sig=n0t4r3alT0k3n"
API = "/api/stac/v1"
lock = threading.Lock()


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        path, query = urlsplit(self.path)[2:4]
        fault = self.take_fault(path)
        if fault == "stall":
            time.sleep(20)
        elif isinstance(fault, int):
            self.send(fault, b"")
        elif path.startswith("/api/sas/v1/token/"):
            self.send_json({"token": TOKEN, "msft:expiry": f"{datetime.now(UTC) + timedelta(hours=1):%FT%TZ}"})
        elif path.rstrip("/") == API:
            conformance = [f"https://api.stacspec.org/v1.0.0/{name}" for name in ("core", "item-search")]
            root = {"type": "Catalog", "stac_version": "1.0.0", "id": "test", "description": "test"}
            self.send_json(root | {"conformsTo": conformance, "links": [self.link("search")]})
        elif path == f"{API}/search":
            self.search(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        elif (path.startswith("/signed/") and query != TOKEN) or (
            path.startswith("/eodata/") and "Credential=dummy/" not in self.headers.get("Authorization", "")
        ):
            self.send(403, b"")
        else:
            self.send_file(FOLDER / path.lstrip("/"), cut_short=fault == "cut")

    do_GET = do_HEAD = do_POST = answer

    def take_fault(self, path):
        with lock:
            with (FOLDER / "requests.log").open("a") as log:
                print(self.command, path, file=log)
            faults = json.loads((FOLDER / "faults.json").read_text())
            fault = next((queue.pop(0) for part, queue in faults.items() if part in path and queue), None)
            (FOLDER / "faults.json").write_text(json.dumps(faults))
        return fault

    def link(self, relation, **more):
        href = f"http://127.0.0.1:{self.server.server_port}{API}/search"
        return {"rel": relation, "href": href, "method": "POST", "type": "application/geo+json", **more}

    def search(self, query):
        """One item a page."""
        (west, south, east, north), (start, end) = query["bbox"], query.get("datetime", "0/9").split("/")
        found = [
            item
            for item in json.loads((FOLDER / "items.json").read_text())
            if item["collection"] in query["collections"]
            and start <= item["properties"]["datetime"] <= end
            and max(item["bbox"][0] - east, west - item["bbox"][2]) < 0
            and max(item["bbox"][1] - north, south - item["bbox"][3]) < 0
        ]
        page = query.get("page", 0)
        links = [self.link("next", body=query | {"page": page + 1})] * (page + 1 < len(found))
        self.send_json({"type": "FeatureCollection", "features": found[page : page + 1], "links": links})

    def send_file(self, path, cut_short):
        if not path.is_file():
            return self.send(404, b"")
        content = path.read_bytes()
        if "Range" not in self.headers:
            return self.send(200, content)
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        part = content[first : last + 1]
        return self.send(
            206, part, cut_short, {"Content-Range": f"bytes {first}-{first + len(part) - 1}/{len(content)}"}
        )

    def send_json(self, content):
        self.send(200, json.dumps(content).encode())

    def send(self, status, content, cut_short=False, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), "Accept-Ranges": "bytes", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content[: len(content) // 2] if cut_short else content)


if __name__ == "__main__":
    FOLDER = Path(sys.argv[1])
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
