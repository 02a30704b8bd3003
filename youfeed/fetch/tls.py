"""Whom we trust, and what a failed handshake means, for sites and webhooks alike."""

import ssl

from youfeed.display import printable

# OpenSSL's X509_V_ERR_ codes. It cannot tell a missing link of a chain from an unknown end.
_NO_ISSUER = (2, 20, 21)
_SELF_SIGNED = (18, 19)
_NOTHING_IN_COMMON = (
    "SSLV3_ALERT_HANDSHAKE_FAILURE",
    "TLSV1_ALERT_INSUFFICIENT_SECURITY",
    "TLSV1_ALERT_PROTOCOL_VERSION",
    "UNSUPPORTED_PROTOCOL",
    "UNSAFE_LEGACY_RENEGOTIATION_DISABLED",
    "DH_KEY_TOO_SMALL",
    "WRONG_SIGNATURE_TYPE",
)


def verifying_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    # On by default from Python 3.13, it refuses many private authorities that curl accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["http/1.1"])
    return context


def explain(error: ssl.SSLError) -> str:
    """OpenSSL's words in brackets, and then the way out."""
    if isinstance(error, ssl.SSLCertVerificationError):
        detail, advice = error.verify_message, "the server needs a valid certificate"
        if error.verify_code in _NO_ISSUER:
            advice = (
                "the server must send its intermediate certificate too, "
                "or SSL_CERT_FILE must name its authority if that is private"
            )
        elif error.verify_code in _SELF_SIGNED:
            advice += ", or SSL_CERT_FILE must name its authority"
    else:
        detail, advice = error.reason or "no handshake", "check that the server speaks TLS there"
        if error.reason in _NOTHING_IN_COMMON:
            advice = "the server must offer TLS 1.2 or later, with a current cipher"
    return f"({printable(detail).rstrip('.')}): {advice}"
