"""An authority of the tests' own, and a certificate from it for 127.0.0.1."""

import ipaddress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


class Certificates:
    """`server` holds the key and the certificate."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.authority, self.server = folder / "authority.pem", folder / "server.pem"
        signer, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        self.authority.write_bytes(
            _issue("authority", signer, signer, x509.BasicConstraints(True, None), usage)
        )
        names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
        secret = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        self.server.write_bytes(secret + _issue("server", key, signer, names))


def _issue(name, key, signer, *extensions):
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string("CN=authority"),
        subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(hours=1),
        not_valid_after=now + timedelta(days=1),
    )
    for extension in (
        *extensions,
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
    ):
        builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
    return builder.sign(signer, hashes.SHA256()).public_bytes(PEM)
