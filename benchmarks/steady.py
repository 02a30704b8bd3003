"""The steady state of cost.py: a service polls every feed once a minute, and nginx answers 304."""

import asyncio
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import trustme
from farm import Farm, address
from rig import Cpu, Rig

NGINX = shutil.which("nginx", path=f"{os.defpath}:/usr/sbin")
# The shortest interval that Miniflux can be given.
ROUND = 60
_CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; error_log error.log;
events {{ worker_connections 4096; }}
http {{
    log_format status $status;
    access_log access.log status;
    server {{
        {listen}
        ssl_protocols TLSv1.2 TLSv1.3;
        ssl_certificate $server_addr.pem;
        ssl_certificate_key $server_addr.pem;
        if ($http_if_none_match) {{ return 304; }}
        return 404;
    }}
}}
"""


class Nginx:
    """Takes the place of a farm that has stopped."""

    def __init__(self, rig: Rig, farm: Farm) -> None:
        self._rig = rig
        self._farm = farm
        self._folder = rig.folder / "nginx"

    @contextmanager
    def running(self) -> Iterator[None]:
        self._folder.mkdir()
        authority, addresses = trustme.CA(), [address(site) for site in range(self._farm.sites)]
        authority.cert_pem.write_to_path(self._rig.environment["SSL_CERT_FILE"])
        for name in addresses:
            pem = authority.issue_cert(name).private_key_and_cert_chain_pem
            pem.write_to_path(str(self._folder / f"{name}.pem"))
        listen = "".join(f"listen {name}:{self._farm.port} ssl;\n" for name in addresses)
        (self._folder / "nginx.conf").write_text(_CONFIGURATION.format(listen=listen))
        with subprocess.Popen([str(NGINX), "-p", self._folder, "-c", "nginx.conf"]) as server:
            try:
                yield
            finally:
                server.terminate()

    def answers(self) -> list[str]:
        log = self._folder / "access.log"
        return log.read_text().split() if log.exists() else []

    async def cost_of_a_round(self, service: psutil.Process) -> Cpu:
        """All that the service and the database use in a minute, in which each feed is polled."""
        before, own = len(self.answers()), -sum(service.cpu_times()[:2])
        with self._rig.metered() as cpu:
            await asyncio.sleep(ROUND)
            own += sum(service.cpu_times()[:2])
        if (answers := self.answers()[before:]) != ["304"] * self._farm.sites:
            sys.exit(f"The steady state is void: {len(answers)} answers, of {set(answers)}.")
        service.terminate()
        service.wait()
        return Cpu(own, cpu.database)


async def of_youfeed(rig: Rig, nginx: Nginx, feeds: int) -> Cpu:
    """Its polls are spread over the minute, as a service's are."""
    await rig.db.execute("UPDATE poll_states SET due_at = now()")
    before, service = len(nginx.answers()), rig.start("run")
    polled = "SELECT bool_and(due_at > now()) FROM poll_states"
    while len(nginx.answers()) < before + feeds or not await rig.db.value(polled):
        await asyncio.sleep(0.5)
    spread = "UPDATE poll_states SET due_at = now() + make_interval(secs => 1 + random() * $1)"
    await rig.db.execute(spread, ROUND - 3)
    return await nginx.cost_of_a_round(service)


async def of_miniflux(nginx: Nginx, service: psutil.Process) -> Cpu:
    """It polls all at once, a minute after it has started."""
    await asyncio.sleep(ROUND / 3)
    return await nginx.cost_of_a_round(service)
