"""Throwaway certificates for loopback TLS servers."""

import ssl
import subprocess

from support.environment import need


def make_certificates(folder, name="IP:127.0.0.1"):
    """The path of a new CA, and a server context for that name, which it signed."""
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for options in (
        "-subj /CN=authority -addext keyUsage=keyCertSign -keyout ca.key -out ca.pem",
        f"-subj /CN=server -addext subjectAltName={name} -addext basicConstraints=CA:FALSE"
        " -CA ca.pem -CAkey ca.key -keyout server.key -out server.pem",
    ):
        command = [need("openssl"), *f"{new} {options}".split()]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    return str(folder / "ca.pem"), context
