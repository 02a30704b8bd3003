"""Looking at a site: its feeds, a check of it, and the result of a look that takes long."""

from typing import Literal

from aiohttp import web
from pydantic import BaseModel, Field

from youfeed.admin.keys import Scope
from youfeed.web.api.models import Address, Candidate, Pending
from youfeed.web.context import Call
from youfeed.web.routing import Routes
from youfeed.web.tasks import Answer

routes = Routes()


class CheckRequest(Address):
    ignore_robots: bool = Field(False, description="For a person checking one URL.")
    fresh: bool = Field(False, description="Ask even if an answer is remembered.")


class OfJob(BaseModel):
    job_id: str = Field(pattern=r"^[0-9a-f]{32}$")


class MaybeRemembered(BaseModel):
    age: int | None = Field(None, description="Only on an answer from memory: its age in seconds.")
    retry_after: int | None = Field(None, description="Seconds until the site can be asked again.")


class Candidates(MaybeRemembered):
    feeds: list[Candidate]


class RobotsVerdict(BaseModel):
    allowed: bool
    rule: str | None


class Finding(BaseModel):
    code: str
    severity: Literal["error", "warning", "info"]
    message: str


class Check(MaybeRemembered):
    url: str
    robots: RobotsVerdict
    requests: int
    findings: list[Finding]


@routes.add(
    "POST",
    "/v1/discover",
    {200: Candidates, 202: Pending},
    body=Address,
    scope=Scope.READER,
)
async def discover(call: Call, body: Address) -> web.Response:
    """List a site's feeds, best first, and follow nothing."""

    async def work() -> Answer:
        found, memory = await call.app.discovery.discover(body.url)
        return 200, {"feeds": found} | (memory.in_seconds(call.db.now()) if memory else {})

    return await call.server.tasks.answer(body.url, work)


@routes.add(
    "POST",
    "/v1/check",
    {200: Check, 202: Pending},
    body=CheckRequest,
    scope=Scope.ADMIN,
)
async def check_url(call: Call, body: CheckRequest) -> web.Response:
    """Audit a feed or a page once."""

    async def work() -> Answer:
        check = call.app.auditor.check
        return 200, await check(body.url, ignore_robots=body.ignore_robots, fresh=body.fresh)

    return await call.server.tasks.answer(body.url, work)


@routes.add(
    "GET",
    "/v1/jobs/{job_id}",
    {200: "application/json", 202: Pending},
    parameters=OfJob,
    scope=Scope.READER,
)
async def job_result(call: Call, of: OfJob) -> web.Response:
    """Ask for the result of a request that was answered with 202.

    202 while it is under way; then 200 with that request's answer, or its problem. 410 if
    the process that worked on it has stopped.
    """
    return await call.server.tasks.result(of.job_id)
