"""Passwords that people choose: which are strong enough, and their slow hashes.

The work is done in one thread, in which callers take turns. So however many are guessing, they
hold up no other request, and another caller only by one hash each.
"""

import asyncio
import time
import unicodedata
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakValueDictionary

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from youfeed.errors import YoufeedError

T = TypeVar("T")

SHORTEST = 12
# Argon2id at OWASP's minimum, as a small server must afford it. Each hash names its own cost.
_HASHER = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)
_USUAL_SECONDS = 0.04
_THREAD = ThreadPoolExecutor(1, "passwords")
_TURNS: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
# zxcvbn's time grows steeply with the length. Its score 3 means over 100 million guesses.
_JUDGED_LENGTH = 48
_LEAST_SCORE = 3
# Its own lists are English.
_ITALIAN = """
    youfeed notizie italia forza ciao amore amoremio tiamo mamma juventus juve inter milan napoli
    roma lazio milano torino francesco francesca alessandro alessandra giuseppe giovanni antonio
    cambiami segreta segreto benvenuto buongiorno
""".split()


class WeakPassword(YoufeedError):
    code = "weak_password"

    def __init__(self) -> None:
        super().__init__(f"A password needs {SHORTEST} characters, and must be hard to guess.")


async def hash_chosen(password: str, user: str) -> bytes:
    """Raises WeakPassword."""
    password = _plain(password)

    def work() -> bytes | None:
        from zxcvbn import zxcvbn  # Its lists are large, and seldom needed.

        score = zxcvbn(password[:_JUDGED_LENGTH], [user, *_ITALIAN])["score"]
        return _HASHER.hash(password).encode() if score >= _LEAST_SCORE else None

    if len(password) < SHORTEST or not (made := await _in_turn(work, user)):
        raise WeakPassword
    return made


def is_slow(stored: bytes) -> bool:
    """Whether it is the hash of a chosen password."""
    return stored.startswith(b"$argon2")


async def verify(password: str, stored: bytes, caller: str) -> bool:
    """False for any hash but that of this chosen password."""

    def work() -> bool:
        try:
            return _HASHER.verify(stored, _plain(password))
        except VerificationError:
            return False

    if is_slow(stored):
        return await _in_turn(work, caller)
    await asyncio.sleep(_USUAL_SECONDS)  # A quick answer would tell that nobody has the name.
    return False


async def _in_turn(work: Callable[[], T], caller: str) -> T:
    def timed() -> T:
        started = time.thread_time()
        if not (result := work()):
            # The thread rests after a failure, so that guesses get a third of a core at most.
            _THREAD.submit(time.sleep, 2 * (time.thread_time() - started))
        return result

    async with _TURNS.setdefault(caller, asyncio.Lock()):
        return await asyncio.get_running_loop().run_in_executor(_THREAD, timed)


def _plain(password: str) -> str:
    """Keyboards differ in how they write an accent, and add a space after a word."""
    return unicodedata.normalize("NFKC", password.encode(errors="replace").decode()).strip()
