"""Putting a host together, and taking it down in the opposite order."""

import asyncio
import gc
import logging
import os
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from wakeful import __version__
from wakeful.activation.checker import Checker
from wakeful.api.app import create_app
from wakeful.channels.courier import Courier, has_desktop
from wakeful.config.channels import Channels
from wakeful.config.home import Home
from wakeful.config.secrets import Secrets
from wakeful.config.settings import LiveSettings
from wakeful.delivery.routes import Routes
from wakeful.engine.clock import Clock
from wakeful.engine.engine import Engine
from wakeful.engine.parts import Parts
from wakeful.host import tenancy
from wakeful.host.http import listen, serving
from wakeful.ledger.ledger import Ledger
from wakeful.operations.agent_tool import toolkit
from wakeful.processes.scope import Supervisor
from wakeful.runtimes.registry import Runtimes
from wakeful.sandbox.journal import Journal

log = logging.getLogger(__name__)


def serve(home: Home, bind: str, port: int | None, on_ready: Callable[[str], None]) -> None:
    """Run a host until SIGTERM or SIGINT."""
    # All that the host writes is private. What a run's commands write keeps the person's umask.
    umask = os.umask(0o077)
    home.create()
    with tenancy.hold(home):
        tenancy.start_logging(home)
        asyncio.run(_serve(home, bind, port, umask, on_ready))


@asynccontextmanager
async def assemble(home: Home, url: str, clock: Clock, umask: int = -1) -> AsyncIterator[Parts]:
    async with AsyncExitStack() as stack:
        settings, secrets = LiveSettings(home.config), Secrets(home)
        supervisor = Supervisor(Path(home.path("children")), umask)
        Journal(home).recover()  # Only now that what a dead host left running has been ended.
        stack.callback(supervisor.close)
        ledger = Ledger(home.database, settings.get().database_url)
        stack.push_async_callback(ledger.close)
        checker = Checker(supervisor)
        stack.push_async_callback(checker.close)
        courier = Courier(supervisor)
        stack.push_async_callback(courier.close)
        yield Parts(
            name=tenancy.host_name(home),
            url=url,
            owner_token=tenancy.owner_token(home),
            home=home,
            settings=settings,
            secrets=secrets,
            clock=clock,
            ledger=ledger,
            supervisor=supervisor,
            checker=checker,
            courier=courier,
            routes=Routes(settings, Channels(home, has_desktop=has_desktop())),
            runtimes=Runtimes(settings, secrets, supervisor),
        )


async def _serve(
    home: Home, bind: str, port: int | None, umask: int, on_ready: Callable[[str], None]
) -> None:
    signals: asyncio.Queue[None] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN or number != signal.SIGHUP:  # nohup
            asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, None)
    listener, url = listen(bind, port)
    async with assemble(home, url, Clock(), umask) as parts:
        engine = Engine(parts, toolkit)
        async with serving(create_app(engine), listener):
            try:
                await engine.start()
                tenancy.announce(home, url)
                gc.freeze()  # Collections then skip all that was imported, and pause less.
                log.info(
                    "Wakeful %s is listening on %s, with %s", __version__, url, parts.ledger.where
                )
                on_ready(url)
                await signals.get()
                await _let_runs_finish(engine, signals)
            finally:
                await engine.close()
    log.info("Stopped")


async def _let_runs_finish(engine: Engine, signals: asyncio.Queue[None]) -> None:
    grace = engine.parts.settings.get().shutdown_grace.total_seconds()
    if live := len(engine.runner.live):
        log.info("Giving %d run(s) %g s to finish. Signal again to end them now.", live, grace)
    waits = [asyncio.create_task(engine.drain()), asyncio.create_task(signals.get())]
    await asyncio.wait(waits, timeout=grace, return_when=asyncio.FIRST_COMPLETED)
    for wait in waits:
        wait.cancel()
