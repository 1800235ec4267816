"""Checks of Host, Origin, cookie and key, against other sites and other local servers."""

import hmac
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.requests import Request

from wakeful.config.home import Home
from wakeful.config.settings import LiveSettings
from wakeful.domain.token import fingerprint
from wakeful.engine.cluster import Cluster
from wakeful.engine.identity import Identity, Signing
from wakeful.errors import WakefulError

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


@dataclass(frozen=True)
class Guard:
    home: Home
    settings: LiveSettings
    identity: Identity
    cluster: Cluster
    signing: Signing

    def is_our_host(self, request: Request) -> bool:
        """Against DNS rebinding: another site can point its name here, but has not our address."""
        name = host_name(request)
        try:
            return bool(ip_address(name))
        except ValueError:
            return name in ("localhost", urlsplit(self.settings.get().public_url or "").hostname)

    def require_our_origin(self, request: Request) -> None:
        """Refuse a form from another origin. SameSite would not do: it ignores the port."""
        ours = [f"http://{request.headers['host']}", self.settings.get().public_url]
        if request.headers.get("origin", "") not in ours:
            raise WakefulError(
                "origin_refused",
                "That form came from another site. Behind a proxy, set public_url to its address.",
            )

    def cookie_name(self) -> str:
        """All ports of a host name share their cookies, so each home or fleet has its own name."""
        whose = self.cluster.signing_key or self.identity.name + self.home.folder
        return f"wakeful_{fingerprint(whose)[:12]}"

    def cookie_of(self, request: Request) -> str:
        return request.cookies.get(self.cookie_name(), "")

    def key_for(self, cookie: str, path: str = "") -> str:
        """The second credential. The cookie is not enough: servers on other ports get it too.

        It is given once, at sign-in, and kept in localStorage, which ports do not share. With a
        `path` it opens only that, for requests with no header: a stream, a sound, a file.
        """
        signed = f"{cookie} {path}".encode()
        return hmac.new(self.signing.key().encode(), signed, "sha256").hexdigest()

    def has_key(self, request: Request) -> bool:
        shown, path = request.headers.get("wakeful-key"), ""
        if shown is None and request.method != "POST":
            shown, path = request.query_params.get("key"), request.url.path
        right = self.key_for(self.cookie_of(request), path)
        return hmac.compare_digest((shown or "").encode(), right.encode())
