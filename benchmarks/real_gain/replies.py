"""Stands before the model and keeps its replies, so that no request is worked out twice."""

import json
import sqlite3
import threading
from collections import Counter
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.request import Request, urlopen


@contextmanager
def kept(upstream, file, port=0):
    """Gives a base URL. At a temperature above 0, each repeat of a request has its own reply."""
    asked = Counter()

    def reply_to(body):
        request = json.dumps(fields := json.loads(body), sort_keys=True)
        asked[request] += bool(fields.get("temperature"))
        key = f"{asked[request]} {request}"
        with closing(sqlite3.connect(file, isolation_level=None)) as replies:
            replies.execute("create table if not exists replies (request primary key, reply)")
            for (reply,) in replies.execute("select reply from replies where request = ?", [key]):
                return reply
            headers = {"Content-Type": "application/json"}
            with urlopen(Request(f"{upstream}/chat/completions", body, headers)) as response:
                reply = response.read()
            replies.execute("insert or ignore into replies values (?, ?)", [key, reply])
            return reply

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            reply = reply_to(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass

    class Server(HTTPServer):
        request_queue_size = 64  # A round's proposals come at once.

    with Server(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
