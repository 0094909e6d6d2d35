"""Certificates for the tests' own servers."""

from pathlib import Path

from owner import as_root


def self_signed(name):
    """Gives the paths of a certificate and its key."""
    certificate, key = Path(f"/srv/{name}.crt"), Path(f"/srv/{name}.key")
    as_root(
        *"openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -addext basicConstraints=CA:FALSE".split(),
        *("-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}", "-keyout", key, "-out", certificate),
    )
    return certificate, key
