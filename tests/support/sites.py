"""Real HTTP servers on loopback, which note what they see arrive."""

import socket
import struct
import sys
import threading
import time
from dataclasses import dataclass, field
from email.message import Message
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from xml.sax.saxutils import escape

SO_TIMESTAMP = 29  # Linux


@dataclass
class Seen:
    at: float
    method: str
    host: str
    path: str
    headers: Message
    body: bytes
    status: int | None = None
    done_at: float | None = None


@dataclass
class Reply:
    body: bytes | str = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0
    # Written in place of a response, after which the connection is closed.
    raw: bytes | None = None


def status(code, **headers):
    return Reply(status=code, headers={k.replace("_", "-"): v for k, v in headers.items()})


def redirect(location, code=301):
    return status(code, Location=location)


def html(head="", body=""):
    page = f"<!doctype html><html><head>{head}</head><body>{body}</body></html>"
    return Reply(page, headers={"Content-Type": "text/html; charset=utf-8"})


def alternate(href, title=""):
    return f'<link rel="alternate" type="application/rss+xml" href="{href}" title="{title}">'


def item(name, *, link=None, guid=None, title=None, age=3600, text=None, extra=""):
    """An entry. An empty link or guid is left out, and so is the date if `age` is None."""
    parts = {
        "title": name if title is None else title,
        "link": f"https://giornale.example/{name}" if link is None else link,
        "guid": f"id-{name}" if guid is None else guid,
        "pubDate": age is not None and formatdate(STARTED - age),
        "description": text,
    }
    fields = "".join(f"<{tag}>{escape(value)}</{tag}>" for tag, value in parts.items() if value)
    return f"<item>{fields}{extra}</item>"


def rss(*items, title="Giornale", channel=""):
    entries = "".join(i if i.startswith("<") else item(i) for i in items)
    return (
        '<rss version="2.0" xmlns:atom="http://www.w3.org/2005/Atom">'
        f"<channel><title>{escape(title)}</title>{channel}{entries}</channel></rss>"
    )


def conditional(body, etag='"v1"'):
    def answer(request):
        if request.headers["If-None-Match"] == etag:
            return status(304)
        return Reply(body, headers={"ETag": etag, "Content-Type": "application/rss+xml"})

    return answer


def peak(requests):
    """The most requests within any one second."""
    times = sorted(request.at for request in requests)
    return max(sum(start <= other < start + 1 for other in times) for start in times)


STARTED = int(time.time())


class Site:
    """`site["/path"]` or `site["host/path"]` is a body, a Reply, or a function of the request."""

    def __init__(self, address="127.0.0.1", tls=None, port=0):
        self.routes = {}
        self.seen = []
        self.handshake_delay = lambda: 0
        self.tls = tls
        self.address = address
        self.port = port
        self.start()

    def __setitem__(self, path, answer):
        self.routes[path] = answer

    def start(self):
        self._server = _Server((self.address, self.port), _Handler)
        self._server.site = self
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def url(self, path="/feed.xml", host=None):
        return f"{'https' if self.tls else 'http'}://{host or self.address}:{self.port}{path}"

    def paths(self):
        return [request.path for request in self.seen]

    def requests(self, path="/feed.xml"):
        return [request for request in self.seen if request.path == path]

    def answer(self, request):
        keys = [request.host + request.path, request.path]
        keys += ["*"] * (request.path != "/robots.txt")
        answer = next((self.routes[key] for key in keys if key in self.routes), status(404))
        answer = answer(request) if callable(answer) else answer
        return answer if isinstance(answer, Reply) else Reply(answer)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    block_on_close = False

    def server_bind(self):
        if sys.platform == "linux":
            self.socket.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMP, 1)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)  # The base class would look our name up.
        self.server_address = self.socket.getsockname()

    def handle_error(self, *_):
        if not isinstance(sys.exception(), OSError):
            raise


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        site = self.server.site
        if site.tls:
            time.sleep(site.handshake_delay())
            self.request = site.tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def handle_one_request(self):
        # The kernel's time of arrival, which a busy test process cannot distort.
        self.arrived = None
        if not self.server.site.tls:
            _, stamps, _, _ = self.request.recvmsg(1, 64, socket.MSG_PEEK)
            for _, _, stamp in stamps:
                seconds, microseconds = struct.unpack("ll", stamp)
                self.arrived = seconds + microseconds / 1e6
        super().handle_one_request()

    def do_GET(self):
        at = self.arrived or time.time()
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        host = self.headers["Host"].rpartition(":")[0]
        request = Seen(at, self.command, host, self.path, self.headers, body)
        self.server.site.seen.append(request)
        reply = self.server.site.answer(request)
        time.sleep(reply.delay)
        request.status, request.done_at = reply.status, time.time()
        if reply.raw is not None:
            self.close_connection = True
            self.wfile.write(reply.raw)
            return
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(body), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass
