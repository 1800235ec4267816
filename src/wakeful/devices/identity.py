"""This host's key and self-signed certificate. Devices know each other by certificate alone."""

import hashlib
import os
import secrets
import ssl
from collections.abc import Iterable
from datetime import UTC, datetime

from wakeful.config.home import write_private
from wakeful.errors import WakefulError


def pin_of(certificate: bytes) -> bytes:
    return hashlib.sha256(certificate).digest()


def trusting(context: ssl.SSLContext, certificates: Iterable[bytes]) -> ssl.SSLContext:
    for certificate in certificates:
        context.load_verify_locations(cadata=certificate)
    return context


class Identity:
    def __init__(self, path: str) -> None:
        self._path = path
        if not os.path.exists(path):
            write_private(path, _new_key_and_certificate())
        try:
            os.chmod(path, 0o600)  # A copy made by hand may have lost that.
            with open(path, encoding="ascii") as file:
                text = file.read()
            self.certificate = ssl.PEM_cert_to_DER_cert(text[text.index(ssl.PEM_HEADER) :])
            self.calling = self._context(ssl.PROTOCOL_TLS_CLIENT)
        except (OSError, ValueError):
            raise WakefulError(
                "devices_damaged",
                f"{path} does not hold a key and its certificate. Put it back, or delete it and "
                "pair again.",
            ) from None
        self.pin = pin_of(self.certificate)

    def answering(self, paired: Iterable[bytes]) -> ssl.SSLContext:
        """A caller shows a paired device's certificate, or none if it has come to pair."""
        context = self._context(ssl.PROTOCOL_TLS_SERVER)
        context.verify_mode, context.num_tickets = ssl.CERT_OPTIONAL, 0
        return trusting(context, paired)

    def _context(self, side: "ssl._SSLMethod") -> ssl.SSLContext:
        context = unverified(side)
        context.load_cert_chain(self._path)
        return context


def unverified(side: "ssl._SSLMethod" = ssl.PROTOCOL_TLS_CLIENT) -> ssl.SSLContext:
    """No authority vouches for a device. Its caller compares the pin before saying anything."""
    context = ssl.SSLContext(side)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _new_key_and_certificate() -> str:
    # Needed once in a home's life, so later hosts do without its memory.
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key = ec.generate_private_key(ec.SECP256R1())
    # OpenSSL finds a trusted certificate by its name, so no two may share one.
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, secrets.token_hex(16))])
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        # Trust ends with `device remove`, and must not depend on two clocks agreeing.
        .not_valid_before(datetime(1970, 1, 1, tzinfo=UTC))
        .not_valid_after(datetime(9999, 12, 31, tzinfo=UTC))
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return (private + certificate.public_bytes(Encoding.PEM)).decode()
