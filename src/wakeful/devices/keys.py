"""This host's key and self-signed certificate. Devices know each other by certificate alone."""

import hashlib
import os
import ssl
import subprocess
import sys
from collections.abc import Iterable

from wakeful.config.home import write_private
from wakeful.errors import WakefulError


def pin_of(certificate: bytes) -> bytes:
    return hashlib.sha256(certificate).digest()


def trusting(context: ssl.SSLContext, certificates: Iterable[bytes]) -> ssl.SSLContext:
    for certificate in certificates:
        context.load_verify_locations(cadata=certificate)
    return context


class DeviceKey:
    def __init__(self, path: str) -> None:
        self._path = path
        if not os.path.exists(path):
            write_private(path, _new_key_and_certificate())
        try:
            os.chmod(path, 0o600)  # A copy made by hand may have lost that.
            with open(path, encoding="ascii") as file:
                text = file.read()
            self.certificate = ssl.PEM_cert_to_DER_cert(text[text.index(ssl.PEM_HEADER) :])
            self.client_context = self._context(ssl.PROTOCOL_TLS_CLIENT)
        except (OSError, ValueError):
            raise WakefulError(
                "devices_damaged",
                "{path} does not hold a key and its certificate. Put it back, or delete it and "
                "pair again.",
                path=path,
            ) from None
        self.pin = pin_of(self.certificate)

    def server_context(self, paired: Iterable[bytes]) -> ssl.SSLContext:
        """Accepts a paired device's certificate, or none from a caller that has come to pair."""
        context = self._context(ssl.PROTOCOL_TLS_SERVER)
        context.verify_mode, context.num_tickets = ssl.CERT_OPTIONAL, 0
        return trusting(context, paired)

    def _context(self, side: "ssl._SSLMethod") -> ssl.SSLContext:
        context = unverified(side)
        context.load_cert_chain(self._path)
        return context


def unverified(side: "ssl._SSLMethod" = ssl.PROTOCOL_TLS_CLIENT) -> ssl.SSLContext:
    """A context with no certificate authority. The caller checks the pin before it sends."""
    context = ssl.SSLContext(side)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _new_key_and_certificate() -> str:
    command = [sys.executable, "-P", "-m", "wakeful.devices.new_key"]
    return subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True, timeout=60)
