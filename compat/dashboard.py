"""Drives the dashboard in Chromium, and reads /metrics with Prometheus's own parser.

`check` runs the scenarios in the tools' virtual environment, which has those libraries.
"""

import json
import re
import shutil
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from compat import servers, tools
from compat.resp import Connection, encode
from compat.topologies import wait_until

if TYPE_CHECKING:
    from playwright.sync_api import Browser, Locator, Page, Route

PASSWORD = "dashboard-password"
LONG = "600000"


def check() -> Iterator[tuple[str, str | None]]:
    if not shutil.which("chromium"):
        tools.debian("chromium")
    binary = str(servers.program("leasehold"))
    command = [str(tools.python() / "python"), "-m", "compat.dashboard", binary]
    for line in subprocess.check_output(command, cwd=tools.ROOT, text=True).splitlines():
        name, problem = json.loads(line)
        yield name, problem


@dataclass
class Site:
    """A server, and the means to be its clients."""

    server: servers.Server
    url: str
    stack: ExitStack

    def client(self, name: str = "test") -> Connection:
        connection = self.stack.enter_context(closing(Connection(self.server.port)))
        connection.call("HELLO", "2", "AUTH", "default", PASSWORD, "SETNAME", name)
        return connection

    def queue_for(self, key: str | bytes, label: str | bytes) -> None:
        request = ["LOCK.ACQUIRE", key, label, LONG, "WAIT", LONG, "LABEL", label]
        self.client().socket.sendall(encode(request))


@contextmanager
def serving(binary: str, *options: str) -> Iterator[Site]:
    port, http = servers.free_port(), servers.free_port()
    with ExitStack() as stack:
        data = stack.enter_context(servers.scratch())
        command = [binary, "serve", "--dir", data, "--port", str(port), "--http", str(http)]
        command += ["--password", PASSWORD, *options]
        server = stack.enter_context(servers.started("leasehold", command, port))
        yield Site(server, f"http://127.0.0.1:{http}/", stack)


@contextmanager
def visiting(browser: Browser) -> Iterator[Page]:
    """Fails if the page throws, breaks its own policy, or asks another host for anything."""
    login = browser.new_context(http_credentials={"username": "default", "password": PASSWORD})
    with closing(login):
        page, faults = login.new_page(), list[str]()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda it: faults.append(it.text) if "Policy" in it.text else None)
        hosts = set[str]()
        page.on("request", lambda request: hosts.add(request.url.split("/")[2].split(":")[0]))
        yield page
        assert not faults and hosts <= {"127.0.0.1"}, (faults, hosts)


def sees(where: Locator, *texts: str | re.Pattern[str]) -> None:
    from playwright.sync_api import expect

    for text in texts:
        expect(where).to_contain_text(text, timeout=60_000)


def holders_queues_and_charts(page: Page, site: Site) -> None:
    billing = site.client("billing")
    billing.call("SET", "order:42", "secret-token", "NX", "PX", LONG)
    billing.call("LOCK.ACQUIRE", "brief", "secret-token", "1")
    billing.call("LOCK.ACQUIRE", "order:42", "other", LONG, "WAIT", "5")
    site.queue_for("order:42", "next-in-line")
    first_sampled = 1_800_000_000
    page.clock.set_fixed_time(first_sampled)
    page.goto(site.url)
    sees(page.locator("#held"), "order:42", "billing", re.compile(r"\dm \d+s"))
    sees(page.locator("#queues"), "order:42", "1 waiting", "next-in-line")
    sees(page.locator("#contended"), "order:42")
    sees(page.locator("#tiles"), "2 in all")
    for name in ("Wait", "Hold", "Commit"):
        page.get_by_role("img", name=f"{name} times").wait_for()

    assert "secret-token" not in page.content()

    sees(page.locator(".hold"), "1 in all")

    # Its next request is held back, so that the next sample is a minute on and sees all of this.
    held: list[Route] = []
    page.route("**/api/overview*", lambda route: held.append(route), times=1)
    wait_until("the page asked again", lambda: bool(page.title() and held))
    for _ in range(2):
        billing.call("LOCK.ACQUIRE", "short", "token", LONG)
        billing.call("LOCK.RELEASE", "short", "token")
    for _ in range(180):
        billing.call("SET", "order:42", "other", "NX")
    page.clock.set_fixed_time(first_sampled + 60)
    held[0].continue_()
    sees(page.locator(".hold"), "2 in the last minute")
    sees(page.locator("#legend"), re.compile(r"refusals 3(?![\d.])"))
    assert page.locator("#rates polyline").count() == 5


def timeline(page: Page, site: Site) -> None:
    site.client("api").call("SET", "sync", "token", "NX", "EX", "600")
    site.client("billing-worker").call("SET", "sync", "value")
    page.goto(site.url)
    page.locator("#held").get_by_role("link", name="sync").click()
    drawer = page.get_by_role("dialog")
    sees(drawer, "Permanent since a SET without an expiry", "billing-worker", "created, expires")
    page.reload()
    sees(drawer, "overwritten, which removed its expiry")
    page.keyboard.press("Escape")
    page.wait_for_url(site.url)
    page.get_by_role("searchbox").fill("never & used")
    page.keyboard.press("Enter")
    sees(drawer, "never & used", "It does not exist")


def keys_stay_text(page: Page, site: Site) -> None:
    markup = "<img src=x onerror=alert(1)>\"'</td><script>alert(2)</script>"
    key = markup.encode() + b"\xff\x00%41#" + "\u202e".encode()
    shown = markup + r"\xff\0%41#\u{202e}"
    site.client("<u>name</u>").call("LOCK.ACQUIRE", key, "token", LONG, "LABEL", key)
    site.queue_for(key, key)
    page.goto(site.url)
    for part in ("#held", "#held .holder", "#queues .waiters", "#contended"):
        sees(page.locator(part), shown)
    page.locator("#held a").click()
    sees(page.get_by_role("dialog"), shown, "Held since a LOCK.ACQUIRE", "<u>name</u>")
    assert page.locator("main, dialog").locator("img, script, u").count() == 0


def doctor(page: Page, site: Site) -> None:
    careless = site.client("careless")

    def is_monitored() -> bool:
        return b"cmd=monitor" in careless.call("CLIENT", "LIST").text

    page.goto(site.url)
    sees(page.get_by_role("status"), "Live")
    assert not is_monitored()
    page.get_by_role("button", name="Examine traffic").click()
    sees(page.locator("#findings"), "Nobody has tried")
    careless.call("SET", "order:7:lock", "9f2c41d07be3", "NX", "EX", "30")
    careless.call("DEL", "order:7:lock")
    sees(page.locator("#findings"), "unchecked-release", "order:*:lock", "careless", "Fix:")
    page.get_by_role("button", name="Stop").click()
    wait_until("the doctor stopped", lambda: not is_monitored())


def many_locks(page: Page, site: Site) -> None:
    client = site.client()
    for thousand in range(100):
        keys = [f"job:{thousand}:{at}" for at in range(1000)]
        client.socket.sendall(b"".join(encode(["SET", it, "t", "NX", "PX", LONG]) for it in keys))
        assert all(client.read().text == b"OK" for _ in keys)
    page.goto(site.url)
    sees(page.locator("#tiles"), "100,000")
    sees(page.locator("#held-note"), "there may be more")
    assert page.locator("#held a").count() == 50
    page.get_by_role("searchbox").fill("b:77:777")
    sees(page.locator("#held"), "job:77:777")
    assert page.locator("#held a").count() == 1


def themes_and_phones(page: Page, site: Site) -> None:
    wide = "wide" * 200
    site.client().call("LOCK.ACQUIRE", wide, "token", LONG, "LABEL", wide)
    site.queue_for(wide, wide)
    page.goto(site.url)
    sees(page.locator("#queues"), "1 waiting")

    def brightness() -> int:
        colour = page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        return sum(map(int, re.findall(r"\d+", colour))) // 3

    assert brightness() > 200
    page.emulate_media(color_scheme="dark")
    assert brightness() < 50
    page.locator("#held a").click()
    sees(page.get_by_role("dialog"), "Held since")
    for width in (320, 390, 768, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        for part in ("html", "dialog", "#held", "#queues"):
            overflow = page.locator(part).evaluate("it => it.scrollWidth - it.clientWidth")
            assert overflow == 0, f"{part} is {overflow}px too wide at {width}px"


def lost_server(page: Page, site: Site) -> None:
    page.goto(site.url)
    sees(page.get_by_role("status"), "Live")
    site.server.process.terminate()
    sees(page.get_by_role("status"), "Unavailable")
    sees(page.locator("#overview-problem"), "cannot be reached")


def metrics(page: Page, site: Site) -> None:
    from prometheus_client.openmetrics.parser import text_string_to_metric_families

    client = site.client()
    client.call("LOCK.ACQUIRE", "job", "token", LONG)
    client.call("LOCK.RELEASE", "job", "token")
    text = page.request.get(f"{site.url}metrics").text()
    families = list(text_string_to_metric_families(text))  # type: ignore[no-untyped-call]
    values = {sample.name: sample.value for family in families for sample in family.samples}
    assert values["leasehold_lock_grants_total"] == 1, text
    assert values["leasehold_lock_hold_seconds_count"] == 1, text
    assert values["leasehold_commit_seconds_count"] >= 2, text
    manual = (tools.ROOT / "docs/dashboard.md").read_text()
    missing = [it.name for it in families if f"`{it.name.removeprefix('leasehold_')}" not in manual]
    assert not missing, f"docs/dashboard.md lacks {missing}"


def cluster(page: Page, binary: str) -> None:
    peers = ",".join(f"{node}=127.0.0.1:{servers.free_port()}" for node in (1, 2, 3))
    options = ["--peers", peers, "--cluster-secret", PASSWORD * 2, "--election-timeout", "1s"]
    with ExitStack() as stack:
        sites = [stack.enter_context(serving(binary, "--node-id", it, *options)) for it in "123"]
        for site in sites:
            wait_until("it was ready", lambda: page.request.get(f"{site.url}readyz").ok)  # noqa: B023
        sites.sort(key=lambda site: b"role:master" in site.client().call("INFO").text)
        follower, _, leader = sites
        leader.client().call("LOCK.ACQUIRE", "job", "token", LONG, "LABEL", "survivor")
        page.goto(follower.url)
        sees(page.locator("#nodes"), "Node 1", "Node 2", "Node 3", "leader", "follower")
        sees(page.locator("#held"), "survivor")
        leader.server.process.kill()
        sees(page.locator("#nodes"), "unreachable")
        page.reload()
        sees(page.locator("#nodes"), "leader")
        sees(page.locator("#held"), "survivor")


STANDALONE: list[Callable[[Page, Site], None]] = [
    holders_queues_and_charts,
    timeline,
    keys_stay_text,
    doctor,
    many_locks,
    themes_and_phones,
    lost_server,
    metrics,
]


@contextmanager
def reported(name: str) -> Iterator[None]:
    problem = None
    try:
        yield
    except Exception:  # noqa: BLE001 - it is reported, and the next scenario runs
        problem = traceback.format_exc()
    print(json.dumps([name.replace("_", " "), problem]), flush=True)


def main(binary: str) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for scenario in STANDALONE:
            with reported(scenario.__name__), serving(binary) as site, visiting(browser) as page:
                scenario(page, site)
        with reported("cluster"), visiting(browser) as page:
            cluster(page, binary)


if __name__ == "__main__":
    main(sys.argv[1])
