"""How to build and lint each language's driver, and what it must report."""

import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from compat import tools

SOURCES = Path(__file__).resolve().parent
BUILD = tools.TOOLS / "libraries"


class Driver(NamedTuple):
    # Installs and compiles the driver, and returns the command that runs it.
    build: Callable[[], list[str]]
    lint: Callable[[], object] | None
    # Each library, with the only scenarios that it may report as n/a.
    libraries: dict[str, list[str]]


def build_java() -> list[str]:
    return tools.java(SOURCES / "java", BUILD / "java")


def build_go() -> list[str]:
    build = [tools.go(), "build", "-buildvcs=false", "-o", str(BUILD / "go"), "."]
    subprocess.run(build, check=True, cwd=SOURCES / "go")
    return [str(BUILD / "go")]


def lint_go() -> None:
    subprocess.run([tools.go(), "vet", "."], check=True, cwd=SOURCES / "go")
    gofmt = [str(Path(tools.go()).resolve().with_name("gofmt")), "-d", str(SOURCES / "go")]
    # Some releases of gofmt succeed even when they print a difference.
    if difference := subprocess.run(gofmt, stdout=subprocess.PIPE, text=True, check=False).stdout:
        print(difference)
        raise subprocess.CalledProcessError(1, gofmt)


def build_python() -> list[str]:
    return [str(tools.python() / "python"), "-m", "compat.libraries.python"]


def build_node() -> list[str]:
    tools.node_modules(SOURCES / "node")
    return ["node", str(SOURCES / "node/main.js")]


def lint_node() -> None:
    build_node()
    eslint = ["node_modules/.bin/eslint", "--max-warnings=0"]
    subprocess.run(eslint, check=True, cwd=SOURCES / "node")


def build_php() -> list[str]:
    tools.debian("php-cli", "php-redis", "php-symfony-lock")
    return ["php", str(SOURCES / "php/main.php")]


def lint_php() -> None:
    build_php()
    for source in sorted((SOURCES / "php").glob("*.php")):
        subprocess.run(["php", "-l", source], check=True, stdout=subprocess.DEVNULL)


DRIVERS = {
    "java": Driver(
        build_java,
        lint=build_java,
        libraries={
            "redisson-lock": [],
            "redisson-fair-lock": [],
            "redisson-write-lock": [],
            "redisson-read-lock": [],
            "redisson-fenced-lock": [],
            "redisson-watchdog": [],
            "redisson-semaphore": ["renewal", "non-owner", "expiry"],
            "redisson-expirable-semaphore": [],
            "spring-spin-lock": [],
            "spring-pub-sub-lock": [],
            "shedlock": ["non-owner", "blocking-wait"],
            "shedlock-safe-update": ["blocking-wait"],
        },
    ),
    "go": Driver(
        build_go,
        lint=lint_go,
        libraries={"redsync": [], "redislock": [], "rueidislock": []},
    ),
    "python": Driver(
        build_python,
        lint=None,  # Ruff and mypy see it with the rest of the harness.
        libraries={"redis-py": [], "python-redis-lock": []},
    ),
    "node": Driver(
        build_node,
        lint=lint_node,
        libraries={"redlock": [], "redis-semaphore-mutex": [], "redis-semaphore": []},
    ),
    "php": Driver(
        build_php,
        lint=lint_php,
        libraries={"symfony-lock": [], "phpredis-session": ["renewal"]},
    ),
}
