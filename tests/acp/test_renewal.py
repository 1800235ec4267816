import asyncio
import time

from wakeful.runtimes.acp.login import AccessToken, Renewals, Token


def test_a_renewal_outlives_its_run_and_is_not_done_twice():
    login, renewals, spent = [Token("stale", 0)], Renewals(), []
    begun, may_end = asyncio.Event(), asyncio.Event()

    async def refresh(is_fresh):
        if not await is_fresh():
            spent.append(login[0].value)
            begun.set()
            await may_end.wait()
            login[0] = Token("fresh", time.time() + 3600)

    def request():
        token = AccessToken(lambda: login[0])
        return asyncio.create_task(token.current(lambda check: renewals.run(refresh(check))))

    async def two_runs():
        first, second = request(), request()
        await begun.wait()
        first.cancel()
        may_end.set()
        return await second

    assert (asyncio.run(two_runs()), spent) == ("fresh", ["stale"])


def test_a_login_that_cannot_be_renewed_is_tried_once():
    token, tries = AccessToken(lambda: Token("stale", 0)), []

    async def refresh(_):
        tries.append(1)

    assert [asyncio.run(token.current(refresh)) for _ in range(3)] == ["stale"] * 3
    assert len(tries) == 1
