"""What keeps other sites, and other servers on this machine, from driving the host."""

import hmac
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.requests import Request

from wakeful.domain.token import fingerprint
from wakeful.engine.engine import Engine
from wakeful.errors import WakefulError
from wakeful.operations.callers.signing_in import public_url

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; media-src 'self' blob:; connect-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # With no-referrer, a plain form's Origin would be null.
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


def host_name(request: Request) -> str:
    try:
        return urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
    except ValueError:
        return ""


def is_our_host(engine: Engine, request: Request) -> bool:
    """Another site can point its own name at this machine, but cannot be served from our number."""
    name = host_name(request)
    try:
        return bool(ip_address(name))
    except ValueError:
        return name in ("localhost", urlsplit(public_url(engine) or "").hostname)


def require_our_origin(engine: Engine, request: Request) -> None:
    """SameSite does not tell ports apart; Origin does."""
    ours = [f"http://{request.headers['host']}", public_url(engine)]
    if request.headers.get("origin", "") not in ours:
        message = "That form came from another site. Behind a proxy, set public_url to its address."
        raise WakefulError("origin_refused", message)


def cookie_name(engine: Engine) -> str:
    """All ports of a host name share their cookies, so each home or fleet has its own name."""
    whose = engine.parts.company.signing_key or engine.parts.name + engine.parts.home.folder
    return f"wakeful_{fingerprint(whose)[:12]}"


def cookie_of(engine: Engine, request: Request) -> str:
    return request.cookies.get(cookie_name(engine), "")


def key_for(engine: Engine, cookie: str, path: str = "") -> str:
    """What every request needs besides the cookie, which a server on another port is sent too.

    It is given once, at sign-in, and kept in localStorage, which ports do not share. With a
    `path` it opens only that, for where a browser can send no header: a stream, a sound, a file.
    """
    signed = f"{cookie} {path}".encode()
    return hmac.new(engine.parts.signing_key().encode(), signed, "sha256").hexdigest()


def has_key(engine: Engine, request: Request) -> bool:
    shown, path = request.headers.get("wakeful-key"), ""
    if shown is None and request.method != "POST":
        shown, path = request.query_params.get("key"), request.url.path
    right = key_for(engine, cookie_of(engine, request), path)
    return hmac.compare_digest((shown or "").encode(), right.encode())


def keyed(engine: Engine, request: Request, path: str) -> str:
    """An address that this browser can open with no header."""
    return f"{path}?key={key_for(engine, cookie_of(engine, request), path)}"
