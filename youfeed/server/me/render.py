"""How the personal page answers a reader."""

import re

from aiohttp import web
from yarl import URL

from youfeed import users
from youfeed.errors import YoufeedError
from youfeed.server import pages, problems, sessions
from youfeed.server.context import Call
from youfeed.server.me import languages, messages
from youfeed.server.public.bot_page import language
from youfeed.users.rules.names import SEPARATOR

HOME = "/me"
# Where a form may send the browser afterwards: nowhere but to our own pages.
_OWN_ADDRESS = re.compile(r"/me(?:/[a-z0-9/-]*)?(?:[?#][!-~]{0,4000})?")


def here(call: Call) -> str:
    """The page that the reader is on, which for a form is the page that it came from."""
    is_form = call.request.method == "POST"
    address = call.form.get("back", "") if is_form else call.request.raw_path
    if not _OWN_ADDRESS.fullmatch(address):
        return HOME
    return address if is_form else str(URL(address).without_query_params("done"))


async def page(
    call: Call, template: str, error: YoufeedError | None = None, **values: object
) -> web.Response:
    """With the masthead and its counts, which the caller may have at hand."""
    counts = values.pop("counts", None) or await users.counts(call.db, call.user)
    return bare_page(call, template, 200, error, counts=counts, **values)


def bare_page(
    call: Call,
    template: str,
    status: int = 200,
    error: YoufeedError | None = None,
    **values: object,
) -> web.Response:
    """It needs no database. An `error` is said at the top, and sets the status."""
    lang, now = language(None, call.request.headers.get("Accept-Language")), call.db.now()
    translate = languages.translations(lang).gettext
    done = messages.DONE.get(str(values.pop("done", call.request.query.get("done"))))
    problem = problems.document(error, now) if error else {}
    # A public name may lead into the reader's own network, where nothing has a certificate
    # for it. An operator who allows private networks may have pictures there.
    is_https_only = not call.settings.allow_networks
    shared = {
        "picture_url": lambda url: re.sub("(?i)^http:", "https:", url) if is_https_only else url,
        "now": now,
        "path": call.request.path,
        "section": call.text("folder").partition(SEPARATOR)[0],
        "here": here(call),
        "key": call.session and sessions.form_key(call.session),
        "counts": None,
        "done": done and translate(done),
        "complaint": error and translate(messages.complaint(error)),
    }
    text = languages.templates(lang).get_template(template).render(shared | values)
    schemes = "https:" if is_https_only else "https: http:"
    response = pages.html(text, problem.get("status", status), pictures=schemes)
    response.headers.update({"Content-Language": lang, "Vary": "Accept-Language"})
    if "retry_after" in problem:
        response.headers["Retry-After"] = str(problem["retry_after"])
    return response
