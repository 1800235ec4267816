"""TEMPORARY"""

from typing import Any

from wakeful.operations.remote import paired
from wakeful.operations.remote.paired import names_remote as names_remote


def resumed(engine: Any) -> Any:
    return engine[paired.PairedDevices].resumed()


def relay_for(call: Any, operation: Any, key: str | None) -> Any:
    paired.require_relayable(call, operation)
    from wakeful.operations.remote.calling import relayed

    async def handler(call: Any, given: Any) -> Any:
        return await relayed(operation, given, key).run(call, given)

    return handler
