"""Checks the systemd unit and the Dockerfile as far as can be done without booting either."""

import re
import shlex
from collections.abc import Iterator
from json import loads

from compat import servers, tools
from compat.manual import attempt
from compat.manual.desk import Desk, expect, expect_in

UNIT = tools.ROOT / "deploy/leasehold.service"
DOCKERFILE = tools.ROOT / "Dockerfile"
INSTALLED = "/usr/local/bin/leasehold"


def line(text: str, start: str) -> str:
    """The rest of the one line that has this start."""
    [rest] = re.findall(f"^{start}(.*)", text, re.MULTILINE)
    return str(rest)


def unit_is_valid(desk: Desk) -> None:
    tools.debian("systemd")
    desk.write(UNIT.name, UNIT.read_text().replace(INSTALLED, str(servers.program("leasehold"))))
    (desk.path / UNIT.name).chmod(0o644)
    # An unknown setting is only a warning.
    expect(desk.run(f"systemd-analyze verify --recursive-errors=no ./{UNIT.name}"), "")


def unit_keeps_data_where_it_may_write(desk: Desk) -> None:
    unit, settings = UNIT.read_text(), UNIT.with_suffix(".toml").read_text()
    desk.write("/etc/leasehold/leasehold.toml", desk.localise(settings))
    desk.start(line(unit, "ExecStart=").replace(INSTALLED, "leasehold"))
    directory = desk.connect().call("CONFIG", "GET", "dir").items[1].text.decode()
    expect(directory, f"{desk.path}/var/lib/{line(unit, 'StateDirectory=')}")


def image_needs_a_password_and_keeps_data_in_its_volume(desk: Desk) -> None:
    image = DOCKERFILE.read_text()
    command = shlex.join(loads(line(image, "ENTRYPOINT ")) + loads(line(image, "CMD ")))
    variables = dict(it.split("=") for it in line(image, "ENV ").split())
    local = {name: desk.localise(value) for name, value in variables.items()}

    desk.variables = {**local, "LEASEHOLD_BIND": variables["LEASEHOLD_BIND"]}
    expect_in(desk.run(command, status=1), "refusing to listen on 0.0.0.0")

    desk.variables = {**local, "LEASEHOLD_PASSWORD": "a-long-password"}
    desk.start(command)
    client = desk.connect()
    client.call("AUTH", "a-long-password")
    directory = client.call("CONFIG", "GET", "dir").items[1].text.decode()
    expect(directory, desk.localise(line(image, "VOLUME ")))


def image_has_the_rust_that_the_crates_need(_: Desk) -> None:
    version = loads(line((tools.ROOT / "Cargo.toml").read_text(), "rust-version = "))
    expect(line(DOCKERFILE.read_text(), "FROM rust:").split("-")[0], version)


def check() -> Iterator[tuple[str, str | None]]:
    for work in (
        unit_is_valid,
        unit_keeps_data_where_it_may_write,
        image_needs_a_password_and_keeps_data_in_its_volume,
        image_has_the_rust_that_the_crates_need,
    ):
        yield work.__name__.replace("_", " "), attempt(work)
