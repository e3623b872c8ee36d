"""Installs the peers and clients under target/tools, once."""

import json
import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
TOOLS = TARGET / "tools"


def conda(package: str, version: str) -> Path:
    """Returns the bin directory of a conda-forge package."""
    prefix = TOOLS / f"{package}-{version}"
    if not (prefix / "bin").is_dir():
        if not shutil.which("micromamba"):
            raise SystemExit(f"installing {package} needs micromamba: https://mamba.readthedocs.io")
        create = ["micromamba", "create", "-y", "-q", "-c", "conda-forge", "-p", str(prefix)]
        subprocess.run([*create, f"{package}={version}"], check=True)
    return prefix / "bin"


def debian(*packages: str) -> None:
    status = subprocess.run(["dpkg", "-s", *packages], capture_output=True, check=False)
    if status.returncode != 0:
        apt = ["apt-get", "-qq"] if os.geteuid() == 0 else ["sudo", "apt-get", "-qq"]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "install", "-y", *packages], check=True, stdout=subprocess.DEVNULL)


def python() -> Path:
    """Returns the bin directory of a virtual environment with requirements.txt installed."""
    venv = TOOLS / "venv"
    if not (venv / "bin/pip").exists():
        subprocess.run(["python3", "-m", "venv", venv], check=True)
    install = ["install", "-q", "--disable-pip-version-check", "-r", "compat/requirements.txt"]
    subprocess.run([venv / "bin/pip", *install], check=True, cwd=ROOT)
    return venv / "bin"


def go() -> str:
    return shutil.which("go") or str(conda("go", "1.27") / "go")


def maven_classpath(project: Path) -> str:
    """Fetches the dependencies in a project's pom.xml, and returns the paths of their jars."""
    if not (shutil.which("mvn") and shutil.which("javac")):
        raise SystemExit(f"{project} needs Java 25 and Maven 3.10, or later")
    listing = TOOLS / "classpath"
    goal = ["dependency:build-classpath", f"-Dmdep.outputFile={listing}"]
    done = subprocess.run(
        ["mvn", "-B", "-q", *goal], cwd=project, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise SystemExit(f"Maven failed in {project}:\n{done.stdout}{done.stderr}")
    return listing.read_text()


def java(sources: Path, classes: Path) -> list[str]:
    """Compiles a directory against the lock libraries, and returns the command that runs `Main`."""
    jars = maven_classpath(ROOT / "compat/libraries/java")
    shutil.rmtree(classes, ignore_errors=True)
    # The two exceptions concern the libraries' jars, not this code.
    strict = ["--release", "25", "-Xlint:all,-classfile,-path", "-Werror"]
    files = sorted(sources.glob("*.java"))
    subprocess.run(["javac", *strict, "-cp", jars, "-d", classes, *files], check=True)
    # The optimising compiler would only take processor time from so short a run.
    options = ["-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
    return ["java", *options, "-cp", f"{classes}:{jars}", "Main"]


def node_modules(project: Path) -> None:
    """Installs exactly what a project's package-lock.json lists."""
    if not shutil.which("npm"):
        raise SystemExit(f"{project} needs Node.js 26 or later, with npm")
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
    subprocess.run(["npm", "ci", *options], check=True, cwd=project, stdout=subprocess.DEVNULL)


def redis(version: str = "8.8") -> Path:
    return conda("redis-server", version)


def valkey() -> Path:
    return conda("valkey-server", "9.1")


def leasehold() -> Path:
    """The program that TESTED_BINARY names, or else a release build of this tree."""
    if given := os.environ.get("TESTED_BINARY"):
        return Path(given).resolve(strict=True)
    subprocess.run(["cargo", "build", "--quiet", "--release", "--locked"], check=True, cwd=ROOT)
    return TARGET / "release/leasehold"


def cargo_executable(kind: str, name: str) -> str:
    """Builds a `test` or a `bench` target, and returns its path."""
    build = ["cargo", kind, "--quiet", "--locked", "--workspace", f"--{kind}", name, "--no-run"]
    output = subprocess.check_output([*build, "--message-format=json-render-diagnostics"], cwd=ROOT)
    built = [message for message in map(json.loads, output.splitlines()) if "executable" in message]
    return next(str(one["executable"]) for one in built if one["target"]["name"] == name)
