"""A self-signed certificate, for a receiver that speaks TLS."""

import ssl
import subprocess

from tests.support.programs import program


def server_context(folder, name):
    """A server's context for that host name, and the file by which a client can trust it."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    command = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
    files = ["-addext", f"subjectAltName=DNS:{name}", "-keyout", key, "-out", certificate]
    openssl = program("openssl", "apt-get install openssl")
    subprocess.run([openssl, *command.split(), *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context, certificate
