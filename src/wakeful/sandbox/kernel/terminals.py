"""Pseudo-terminals for a run that has no namespace.

To open /dev/pts would open the owner's terminals too. So the broker opens the far end of a terminal
for the command that holds its near end, when glibc's openpty asks for it.
"""

import errno
import os

from wakeful.sandbox.kernel.broker import Call, closing
from wakeful.sandbox.kernel.libc import failure
from wakeful.sandbox.policy import Policy


def with_terminals(policy: Policy) -> Policy:
    devices = dict.fromkeys(map(os.path.realpath, ("/dev/ptmx", "/dev/tty")), True)
    return policy._replace(reads={**policy.reads, **devices}, writes={**policy.writes, **devices})


def open_terminal(call: Call) -> None:
    about, flags = f"fdinfo/{call.integer(0)}", call.integer(2)
    number = call.field(about, "tty-index")
    how = flags & (os.O_ACCMODE | os.O_NONBLOCK) | os.O_NOCTTY
    with closing(os.open(f"/dev/pts/{number}", how)) as far_end:
        if call.field(about, "tty-index") != number:  # Closed meanwhile, and so maybe another's.
            raise failure(errno.EIO)
        call.give(far_end, flags)
