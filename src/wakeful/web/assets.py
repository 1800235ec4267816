"""Stylesheets, scripts and icons: compressed once, and cached for good under their digests."""

import gzip
import hashlib
from dataclasses import dataclass

from starlette.responses import Response

from wakeful.web.languages import ROOT

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@dataclass(frozen=True)
class Asset:
    url: str
    media_type: str
    plain: bytes
    packed: bytes

    def response(self, *, packed: bool) -> Response:
        headers = {"Cache-Control": "max-age=31536000, immutable", "Vary": "Accept-Encoding"}
        if packed:
            headers["Content-Encoding"] = "gzip"
        return Response(self.packed if packed else self.plain, 200, headers, self.media_type)


def _load() -> dict[str, Asset]:
    found = {}
    for folder in (ROOT / "static", ROOT / "pages"):
        for file in (it for it in folder.rglob("*") if it.suffix in _TYPES):
            name, plain = file.relative_to(folder).as_posix(), file.read_bytes()
            url = f"/static/{name}?v={hashlib.sha256(plain).hexdigest()[:10]}"
            found[name] = Asset(url, _TYPES[file.suffix], plain, gzip.compress(plain))
    return found


ASSETS = _load()
"""By name: `app.css` from static/, or `home/page.css` from pages/."""
