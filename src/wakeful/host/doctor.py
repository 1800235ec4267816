"""`doctor` with no host running. It assembles a host's services so that they change nothing."""

import asyncio
import os
from tempfile import TemporaryDirectory

from wakeful.config.home import Home
from wakeful.engine.clock import Clock
from wakeful.engine.diagnosis.doctor import Doctor, Finding, fault, ok
from wakeful.errors import WakefulError, msg
from wakeful.host.serve import assemble
from wakeful.ledger import copies


def examine_home(home: Home, *, try_models: bool) -> list[Finding]:
    async def look(scratch: Home) -> list[Finding]:
        async with assemble(home, "", Clock(), scratch=scratch) as services:
            return await services[Doctor].examine(try_models=try_models)

    if not os.path.isdir(home.folder):
        return []
    try:
        with TemporaryDirectory() as folder:
            return asyncio.run(look(Home(folder)))
    except WakefulError as error:
        return [fault("settings", error), *_database_alone(home.database)]


def _database_alone(path: str) -> list[Finding]:
    if not os.path.exists(path):
        return []
    try:
        copies.verify(path)
    except WakefulError as error:
        return [fault("database", error)]
    return [ok("database", msg("{path} passes a full integrity check.", path=path))]
