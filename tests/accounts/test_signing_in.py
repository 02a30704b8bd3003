import asyncio
import re
from collections import Counter

import pytest

from youfeed.accounts import credentials
from youfeed.accounts.credentials import SessionKind, WrongPassword
from youfeed.display import DAY, HOUR


@pytest.fixture
async def password(app):
    return await credentials.new_password(app.db, "anna")


def sign_in(app, password, user="anna", kind=SessionKind.READER):
    return credentials.sign_in(app.db, kind, user, password)


async def is_open(app, session, api_token=""):
    return await credentials.find_session(app.db, session.kind, session.token, api_token) == session


async def guess(app, times, **options):
    guesses = (sign_in(app, "wrong", **options) for _ in range(times))
    return Counter(map(type, await asyncio.gather(*guesses, return_exceptions=True)))


async def test_a_password_opens_its_own_user_alone(app, password):
    await credentials.new_password(app.db, "bruno")
    assert (await sign_in(app, f" {password}\n")).user == "anna"
    for user in ("bruno", "annna", "nobody", "", "anna\x00", "\ud800"):
        with pytest.raises(WrongPassword):
            await sign_in(app, password, user)


async def test_neither_a_password_nor_a_token_is_stored(app, password):
    session = await sign_in(app, password)
    stored = await app.db.value(
        "SELECT concat(p, s, encode(hash, 'escape'), encode(token_hash, 'escape'))"
        " FROM user_passwords p, sign_in_sessions s"
    )
    assert "anna" in stored and password not in stored and session.token not in stored


async def test_a_new_password_ends_the_old_one_and_its_sessions(app, password):
    old = [
        await sign_in(app, password, kind=kind) for kind in (SessionKind.READER, SessionKind.APP)
    ]
    other = await sign_in(app, await credentials.new_password(app.db, "bruno"), "bruno")
    new = await credentials.new_password(app.db, "anna")
    assert [await is_open(app, session) for session in (*old, other)] == [False, False, True]
    with pytest.raises(WrongPassword):
        await sign_in(app, password)
    assert await is_open(app, await sign_in(app, new))


async def test_a_session_opens_no_door_of_another_kind(app):
    password = await credentials.new_password(app.db, "admin")
    opened = [
        await sign_in(app, password, "admin", kind)
        for kind in (SessionKind.READER, SessionKind.APP)
    ]
    opened.append(await credentials.sign_in_operator(app.db, "secret", "secret"))
    for session in opened:
        doors = [
            k
            for k in SessionKind
            if await credentials.find_session(app.db, k, session.token, "secret")
        ]
        assert doors == [session.kind]
    with pytest.raises(WrongPassword):
        await credentials.sign_in_operator(app.db, password, "secret")
    with pytest.raises(WrongPassword):
        await sign_in(app, "secret", "admin")


async def test_the_operators_session_dies_with_the_token_and_after_half_a_day(app):
    session = await credentials.sign_in_operator(app.db, "secret", "secret")
    assert not await is_open(app, session, "another")
    await app.let_pass(11 * HOUR)
    assert await is_open(app, session, "secret")
    await app.let_pass(2 * HOUR)
    assert not await is_open(app, session, "secret")


async def test_a_readers_session_lasts_while_it_is_used(app, password):
    used, idle = await sign_in(app, password), await sign_in(app, password)
    for _ in range(2):
        await app.let_pass(60 * DAY)
        assert await is_open(app, used)
    assert not await is_open(app, idle)
    await credentials.sweep(app.db)
    assert await app.db.value("SELECT count(*) FROM sign_in_sessions") == 1


async def test_an_app_that_signs_in_at_every_start_pushes_no_other_out(app, password):
    phone = await sign_in(app, password, kind=SessionKind.APP)
    await app.let_pass(2 * HOUR)
    assert await is_open(app, phone)
    for _ in range(credentials.MOST_SESSIONS + 5):
        latest = await sign_in(app, password, kind=SessionKind.APP)
    assert await is_open(app, phone) and await is_open(app, latest)
    assert await app.db.value("SELECT count(*) FROM sign_in_sessions") == credentials.MOST_SESSIONS


async def test_wrong_passwords_never_keep_the_right_one_out(app, password):
    assert await guess(app, 30) == {WrongPassword: 30}
    assert await sign_in(app, password)


async def test_many_right_passwords_at_once_are_not_slowed(app, password):
    opened = await asyncio.gather(*(sign_in(app, password) for _ in range(12)))
    assert len(set(opened)) == 12


async def test_the_command_prints_a_password_that_works(app, youfeed):
    made = await asyncio.to_thread(youfeed.json, "password", "anna")
    assert made["user"] == "anna" and re.fullmatch(r"(\w{5}-){3}\w{5}", made["password"])
    assert await sign_in(app, made["password"])
