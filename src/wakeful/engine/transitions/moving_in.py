"""A chat's conversation belongs to no host, although its workspace is a folder in one home."""

import os
from contextlib import suppress

from wakeful.config.home import Home
from wakeful.domain.session import Session
from wakeful.ledger.transaction import Transaction


def move_in(tx: Transaction, home: Home, session: Session | None) -> None:
    """Give such a session this home's folder of the same name. Files stay where they were."""
    if session is None or not session.settings.is_in_home:
        return
    name = os.path.basename(session.settings.workspace)
    folder = os.path.realpath(home.path("workspaces", name))
    with suppress(OSError):  # The turn then says that its workspace is missing.
        os.makedirs(folder, exist_ok=True)
    if folder != session.settings.workspace:
        session.settings = session.settings.model_copy(update={"workspace": folder})
        tx.sessions.reconfigure(session.id, session.settings)
