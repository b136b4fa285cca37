"""Real DKIM signatures, and the DNS that publishes their key."""

from base64 import b64encode
from functools import cache

import dkim
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric import rsa

from sayso.adapters.email.errors import Postponed

SIGNED = ("from", "to", "cc", "subject", "date", "message-id", "in-reply-to", "references", "content-type")


@cache
def _key():
    """The smallest that DKIM allows, because dkimpy signs in pure Python."""
    return rsa.generate_private_key(public_exponent=65537, key_size=1024)


def key_record():
    public = _key().public_key().public_bytes(forms.Encoding.DER, forms.PublicFormat.SubjectPublicKeyInfo)
    return b"v=DKIM1; k=rsa; p=" + b64encode(public)


def sign(raw, domain="example.com", *, selector="test", headers=SIGNED, **options):
    private = _key().private_bytes(
        forms.Encoding.PEM, forms.PrivateFormat.TraditionalOpenSSL, forms.NoEncryption()
    )
    names = [name.encode() for name in headers]
    return dkim.sign(raw, selector.encode(), domain.encode(), private, include_headers=names, **options) + raw


class Dns:
    """A resolver. Every domain publishes the key under the selector "test"; names in `down` do not answer.

    Another process has another key, so give it this one's `key_record()`.
    """

    def __init__(self, record=None):
        self.record = record or key_record()
        self.down = set()
        self.asked = []

    async def __call__(self, name):
        self.asked.append(name)
        if name in self.down:
            raise Postponed(f"DNS gave no answer for {name}")
        return self.record if name.startswith("test._domainkey.") else None
