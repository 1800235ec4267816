"""Message-IDs, and what an answer needs in order to join a thread."""

import hashlib
import re

from wakeful.channels.chat.mail.url import Account
from wakeful.domain.chat import Place

MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,250}>")
_OURS = re.compile(r"<[0-9a-f]{32}\.wakeful@")
_FORWARD = r"fwd?|wg|tr|rv|enc|转发|轉寄|轉發|転送"
_REPLY = r"re|aw|sv|回复|答复|回覆|返信"
_PREFIX = re.compile(rf"(?:({_FORWARD})|{_REPLY}) ?[:\uff1a] ?", re.IGNORECASE)


def new_id(account: Account, key: str, recipient: str) -> str:
    """A reply that names it shows that its writer got the mail, so it comes from a secret."""
    # A slow hash, or whoever gets a mail could try passwords against its id.
    salt = f"{key} {recipient}".encode()
    token = hashlib.pbkdf2_hmac("sha256", account.password.encode(), salt, 100_000, 16)
    domain = account.sender.rpartition("@")[2].encode("idna").decode()
    return f"<{token.hex()}.wakeful@{domain}>"


def looks_ours(message_id: str) -> bool:
    """Only the ledger knows whether it is."""
    return bool(_OURS.match(message_id))


def is_forward(subject: str) -> bool:
    return bool((found := _PREFIX.match(subject)) and found[1])


def bare(subject: str) -> str:
    """Without Re: and Fwd:."""
    while found := _PREFIX.match(subject):
        subject = subject[found.end() :]
    return subject


def place_of(sender: str, message_id: str, earlier: list[str], subject: str) -> Place:
    """`earlier` has the nearest first. Apps thread by subject too, so that is kept."""
    root = earlier[-1] if earlier else message_id
    return Place(chat=sender, thread=root or None, reply_to=f"{message_id} {bare(subject)[:200]}")


def answered(place: Place) -> tuple[list[str], str]:
    """The ids that an answer follows, oldest first, and their subject."""
    parent, _, subject = (place.reply_to or "").partition(" ")
    return list(filter(MESSAGE_ID.fullmatch, dict.fromkeys([place.thread or "", parent]))), subject
