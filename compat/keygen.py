"""Checks `leasehold keygen` against openssl, htpasswd, the C library, coreutils and Redis."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from compat import servers, tools
from compat.resp import Connection

Checks = Iterator[tuple[str, str | None]]

PASSWORDS = ["a", " p:ä$s\\s ", "x" * 72]
DES_PASSWORDS = ["a", " p:$s\\s "]

# The least work that each scheme allows, since the defaults are slow on purpose.
QUICK = {"bcrypt": ["--cost=4"], "sha512": ["--rounds=1000"], "sha256": ["--rounds=1001"]}


def run(*command: str | Path, text: str = "") -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(command, input=text.encode(), capture_output=True, check=False)


def keygen(*arguments: str | Path, text: str = "") -> bytes:
    done = run(servers.program("leasehold"), "keygen", *arguments, text=text)
    if done.returncode != 0:
        raise RuntimeError(f"keygen {arguments}: {done.stderr!r}")
    return done.stdout


def differ(ours: bytes, theirs: bytes) -> str | None:
    return None if ours == theirs else f"ours:   {ours!r}\ntheirs: {theirs!r}"


def cases(*schemes: str) -> Iterator[tuple[str, list[str], str]]:
    """Each case's scheme, options and password. The first has the default options."""
    yield schemes[0], [], PASSWORDS[1]
    for scheme in schemes:
        for password in DES_PASSWORDS if scheme == "des" else PASSWORDS:
            yield scheme, [f"--scheme={scheme}", *QUICK.get(scheme, [])], password


def crypt() -> Checks:
    flags = {"sha512": "-6", "sha256": "-5", "md5": "-1"}
    for scheme, options, password in cases(*flags, "bcrypt", "des"):
        name = f"crypt {options} of {password!r}"
        ours = keygen("crypt", *options, text=password + "\r\n")
        line = ours.decode().strip()
        # Perl's crypt is the C library's.
        libc = run("perl", "-le", "print crypt($ARGV[0], $ARGV[1])", password, line)
        yield f"{name}, by crypt(3)", differ(ours, libc.stdout)
        if scheme in flags:
            salt = "$".join(line.split("$")[2:-1])
            theirs = run("openssl", "passwd", flags[scheme], "-salt", salt, "-stdin", text=password)
            yield f"{name}, by openssl", differ(ours, theirs.stdout)
        again = keygen("crypt", *options, text=password)
        # DES has only 4,096 salts.
        if scheme != "des":
            yield f"{name}, twice", "the salt was repeated" if again == ours else None


def htpasswd(directory: Path) -> Checks:
    file = directory / "htpasswd"
    for _, options, password in cases("bcrypt", "sha512", "sha256", "md5", "sha1", "des"):
        keygen("htpasswd", "an admin", *options, "-o", file, "--force", text=password + "\n")
        tries = (password, password[:-1] + "?")
        statuses = [run("htpasswd", "-vi", file, "an admin", text=it).returncode for it in tries]
        problem = None if statuses == [0, 3] else f"{statuses} for {file.read_text()}"
        yield f"htpasswd {options} of {password!r}", problem


def checksums(directory: Path) -> Checks:
    sizes = {"empty": 0, "two words": 1, "back\\slash": 64, "new\nline": 65, "\udcff": 3_000_001}
    for name, size in sizes.items():
        (directory / name).write_bytes(os.urandom(size))
    files = [*(str(directory / name) for name in sizes), "-"]
    for algorithm in ("md5", "sha1", "sha256", "sha512"):
        ours = keygen("checksum", "--algorithm", algorithm, *files, text="piped\r\n")
        yield (
            f"{algorithm}sum",
            differ(ours, run(f"{algorithm}sum", *files, text="piped\r\n").stdout),
        )


def acl(directory: Path) -> Checks:
    file, password = directory / "users.acl", keygen("password", "--set=symbols").decode()
    keygen("acl", "worker", "--output", file, text=password)
    with (
        servers.running("redis", durable=False, options=["--aclfile", str(file)]) as server,
        closing(Connection(server.port)) as connection,
    ):
        reply = connection.call("AUTH", "worker", password.strip())
    yield "an ACL line on Redis", differ(reply.text, b"OK")


def check() -> Checks:
    tools.debian("apache2-utils", "openssl", "perl-base")
    with servers.scratch() as directory:
        yield from crypt()
        yield from htpasswd(Path(directory))
        yield from checksums(Path(directory))
        yield from acl(Path(directory))
