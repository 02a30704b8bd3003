"""TLS sessions to resume, which spare both sides the certificates in the next handshake."""

import ssl
import time
from typing import NamedTuple
from weakref import WeakKeyDictionary

from youfeed.fetch.wire.connection import Connection
from youfeed.units import DAY, HOUR, MINUTE

# A resumed handshake checks no certificate, so one is checked at least this often.
_TRUSTED_FOR = DAY
# Longer than the band, and short enough to make room once a host is no longer polled.
_KEPT_FOR = 2 * HOUR


class _Ticket(NamedTuple):
    session: ssl.SSLSession
    # Half-way through its life, so that one which is kept lasts until the next visit.
    renew_at: float
    expires: float
    trusted_until: float


class Sessions:
    """At most one an origin, so that none is ever offered to another host name.

    Hosts are polled in turn, so pushing out the eldest would lose each just before its use. When
    there is no room, newcomers go without.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._tickets: dict[str, _Ticket] = {}
        # The connections that have had no answer yet, each with the ticket that it offered.
        self._new: WeakKeyDictionary[Connection, _Ticket | None] = WeakKeyDictionary()
        self._swept_at = 0.0

    def offer(self, origin: str, connection: Connection) -> ssl.SSLSession | None:
        """The session for a new connection to resume. It is kept only if the server takes it."""
        ticket = self._tickets.pop(origin, None)
        self._new[connection] = ticket
        return ticket.session if ticket and ticket.expires > time.time() else None

    def keep(self, origin: str, connection: Connection) -> None:
        """For after an answer has begun, since in TLS 1.3 tickets follow the handshake."""
        if connection not in self._new:
            return
        offered, now, tls = self._new.pop(connection), time.time(), connection.tls
        if not tls or not self._has_room(now):
            return
        # Before Python 3.12.6, to take a new ticket is to parse the certificate once more. RFC
        # 8446, C.4, advises against reuse only so that a client cannot be recognised, as we are.
        if offered and tls.session_reused and now < offered.renew_at:
            self._tickets[origin] = offered
            return
        if not (session := tls.session):
            return
        if offered and tls.session_reused:
            trusted_until = offered.trusted_until
        elif certificate_expires := connection.certificate_expires():
            trusted_until = min(now + _TRUSTED_FOR, certificate_expires.timestamp())
        else:
            return
        life = min(session.ticket_lifetime_hint or session.timeout, _KEPT_FOR, trusted_until - now)
        if session.id or session.has_ticket:
            self._tickets[origin] = _Ticket(session, now + life / 2, now + life, trusted_until)

    def _has_room(self, now: float) -> bool:
        if len(self._tickets) >= self._most and abs(now - self._swept_at) > MINUTE:
            self._swept_at = now
            self._tickets = {o: t for o, t in self._tickets.items() if t.expires > now}
        return len(self._tickets) < self._most
