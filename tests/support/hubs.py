"""The two hubs that feeds name most, behaving as their published source does."""

import hmac
import secrets
import threading
from http.client import HTTPConnection
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from tests.support.sites import Reply, status


class _Hub:
    def __init__(self, site, topic):
        self.site, self.topic = site, topic
        # The secret of each callback.
        self.subscribers = {}
        self.forms = []
        site[self.path] = self._answer

    @property
    def links(self):
        hub = f'<atom:link rel="hub" href="{self.site.url(self.path)}"/>'
        return f'{hub}<atom:link rel="self" href="{self.topic}"/>'

    def publish(self, body):
        for callback, secret in list(self.subscribers.items()):
            signature = hmac.new(secret.encode(), body.encode(), "sha1").hexdigest()
            headers = {
                "Content-Type": "application/rss+xml",
                "X-Hub-Signature": f"sha1={signature}",
            }
            if _call("POST", callback, body.encode(), headers)[0] >= 300:
                self.after_failed_push(callback)

    def after_failed_push(self, callback):
        pass

    def _answer(self, request):
        form = {name.removeprefix("hub."): v for name, v in parse_qsl(request.body.decode())}
        self.forms.append(form)
        return self.answer(form)

    def _verify(self, form, topic, lease):
        challenge = secrets.token_hex()
        query = {"mode": form["mode"], "topic": topic, "challenge": challenge}
        query = urlencode({f"hub.{k}": v for k, v in (query | {"lease_seconds": lease}).items()})
        code, body = _call("GET", f"{form['callback']}?{query}")
        if code >= 300 or body != challenge:
            return False
        if form["mode"] == "subscribe":
            self.subscribers[form["callback"]] = form["secret"]
        else:
            del self.subscribers[form["callback"]]
        return True


class PuSHPress(_Hub):
    """WordPress.com's. It verifies before it answers, and never verifies a leaving."""

    path = "/?pushpress=hub"

    def answer(self, form):
        for name in ("callback", "mode", "topic", "verify"):
            if not form.get(name):
                return _refusal(400, f"hub.{name} is empty")
        topic = form["topic"].removesuffix("/") + "/"
        if topic != self.topic.removesuffix("/") + "/":
            return _refusal(400, f"You may only subscribe to {self.topic}")
        if form["mode"] == "unsubscribe":
            self.subscribers.pop(form["callback"], None)
        elif not self._verify(form, topic, lease=10 * 365 * 86400):
            return _refusal(400, "Error verifying callback URL")
        return Reply(raw=b"HTTP/1.0 204 No Content\r\nContent-Type: text/plain\r\n\r\n")

    def after_failed_push(self, callback):
        del self.subscribers[callback]


class Google(_Hub):
    """It verifies when it is asked to, and gives a topic back with only ASCII in it."""

    path = "/subscribe"

    def answer(self, form):
        if form.get("verify") not in ("sync", "async"):
            return _refusal(400, "Invalid values for hub.verify")
        topic = "".join(c if c.isascii() else quote(c) for c in form["topic"])
        lease = int(form.get("lease_seconds", 86400))
        if form["verify"] == "async":
            threading.Thread(target=self._verify, args=(form, topic, lease)).start()
            return status(202)
        return status(204) if self._verify(form, topic, lease) else _refusal(409, "Not confirmed")


def _refusal(code, text):
    return Reply(text, code, {"Content-Type": "text/plain; charset=utf-8"})


def _call(method, url, body=None, headers=()):
    parts = urlsplit(url)
    connection = HTTPConnection(parts.netloc, timeout=10)
    try:
        connection.request(method, url.partition(parts.netloc)[2], body, dict(headers))
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()
