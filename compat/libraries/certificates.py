"""Makes a throwaway certificate authority, and a server certificate for loopback."""

import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from compat import tools


class Files(NamedTuple):
    ca: str
    certificate: str
    key: str


def issue(directory: Path) -> Files:
    if not shutil.which("openssl"):
        tools.debian("openssl")

    def create(name: str, extensions: list[str], signer: list[str]) -> None:
        command = ["openssl", "req", "-x509", "-days", "1", "-subj", f"/CN={name}", *signer]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]
        command += ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        for extension in extensions:
            command += ["-addext", extension]
        subprocess.run(command, cwd=directory, check=True, capture_output=True)

    create("ca", ["keyUsage=critical,keyCertSign"], signer=[])
    create(
        "localhost",
        ["basicConstraints=critical,CA:FALSE", "subjectAltName=DNS:localhost,IP:127.0.0.1"],
        signer=["-CA", "ca.pem", "-CAkey", "ca.key"],
    )
    return Files(*(str(directory / name) for name in ("ca.pem", "localhost.pem", "localhost.key")))
