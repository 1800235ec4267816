"""An invitation: all that one host needs to find, recognise and convince another, as one word."""

import base64
import re
import struct
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime

from wakeful.devices import addresses
from wakeful.devices.wire import PROTOCOL, require_protocol
from wakeful.errors import WakefulError

SECRET_BYTES = 16
_PREFIX = "wkinvite"
# Base32 has no punctuation to break a double click, and no case for a phone to change.
_WORD = re.compile(rf"{_PREFIX}([a-z2-7]+)")
_HEAD = struct.Struct(f">B32s{SECRET_BYTES}sI")


@dataclass(frozen=True)
class Invitation:
    pin: bytes
    secret: bytes
    expires_at: datetime
    addresses: list[str]

    def __str__(self) -> str:
        head = _HEAD.pack(PROTOCOL, self.pin, self.secret, int(self.expires_at.timestamp()))
        body = head + " ".join(self.addresses).encode()
        return _PREFIX + base64.b32encode(body + _checksum(body)).decode().rstrip("=").lower()

    @classmethod
    def read(cls, pasted: str) -> "Invitation":
        """Mail and chat wrap a long word, and quote its lines with >."""
        word = _WORD.search(re.sub(r"[\s>\\\u200b\u00ad]", "", pasted.lower()))
        letters = word[1].upper() if word else ""
        try:
            whole = base64.b32decode(letters + "=" * (-len(letters) % 8))
            body = whole[:-4]
            if body and whole[-4:] == _checksum(body):
                require_protocol(body[0], "The host that made this invitation")
                _, pin, secret, expiry = _HEAD.unpack_from(body)
                if where := addresses.cleaned(body[_HEAD.size :].decode().split()):
                    return cls(pin, secret, datetime.fromtimestamp(expiry, UTC), where)
        except WakefulError:
            raise
        except (ValueError, struct.error):
            pass
        raise WakefulError(
            "invitation_invalid",
            "That is not a whole invitation. Copy the long word that starts with {prefix} from "
            "`wakeful device invite`, and nothing after it. If it has become several lines, put "
            "quotes round it.",
            prefix=_PREFIX,
        )


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4)
