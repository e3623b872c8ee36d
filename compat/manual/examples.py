"""For each fenced block: what its page assumes, how it is run, and what must come of it."""

import re
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from compat import tools
from compat.libraries import certificates
from compat.manual import pages
from compat.manual.desk import HERE, Desk, commands, exchanges, expect, expect_alike, expect_in
from compat.resp import Reply, encode
from compat.topologies import wait_until

Example = Callable[[str, Desk], None]

# By page, and by the block's first words.
EXAMPLES: dict[tuple[str, str], Example] = {}

OK, NULL, ONE, ZERO = Reply("+", b"OK"), Reply("$nil"), Reply(":", b"1"), Reply(":", b"0")
LEASE = "600000"


def runs(page: str, start: str) -> Callable[[Example], Example]:
    return lambda example: EXAMPLES.setdefault((page, start), example)


def stub(desk: Desk, *names: str) -> None:
    """Stands in for the reader's own programs."""
    for name in names:
        desk.write(name, f'#!/bin/sh\necho "{name} ran${{LEASEHOLD_FENCE:+ under a fence}}"\n')


def start_redis(desk: Desk, host: str, options: str = "") -> None:
    """The port is a variable so that it is not taken for one of the docs'."""
    desk.variables["PORT"] = str(desk.port(host=host))
    desk.start(f"redis-server --bind {HERE} --port $PORT --save '' {options}", "Ready to accept")


def queue(desk: Desk, key: str, count: int) -> None:
    for waiter in range(count):
        request = ["LOCK.ACQUIRE", key, f"waiter-{waiter}", LEASE, "WAIT", LEASE]
        desk.connect().socket.sendall(encode(request))
    watcher = desk.connect()
    wait_until("they queued", lambda: len(watcher.call("LOCK.INFO", key).items[-1].items) == count)


@runs("README.md", "leasehold serve")
@runs("dashboard.md", "leasehold serve")
def server_with_dashboard(block: str, desk: Desk) -> None:
    desk.start(block, until="listening on http")
    expect(desk.connect().call("SET", "lock", "mine"), OK)
    expect((desk.path / "leasehold-data").is_dir(), True)
    expect_in(desk.fetch(f"http://{HERE}:9379"), "<title>Leasehold")


@runs("README.md", "$ redis-cli SET")
@runs("keygen.md", "$ echo")
def transcript(block: str, desk: Desk) -> None:
    desk.start()
    desk.replay(block)


@runs("README.md", "leasehold run")
def tour(block: str, desk: Desk) -> None:
    desk.start()
    desk.connect().call("SET", "order:42", "my-token", "NX", "PX", LEASE)
    stub(desk, "report.sh")
    run, why, doctor, cluster = commands(block)
    expect(desk.run(run), "report.sh ran under a fence\n")
    expect_in(desk.run(why), "created")
    expect_in(desk.start(doctor, until="Watching").interrupt(), "0 findings")
    desk.start(cluster, until="leads, in term").interrupt()


@runs("guide.md", "SET order:42 TOKEN NX")
def take(block: str, desk: Desk) -> None:
    desk.start()
    client = desk.connect()
    expect([client.call(*block.split()) for _ in range(2)], [OK, NULL])


@runs("guide.md", "SET order:42 TOKEN IFEQ")
def renew_and_release(block: str, desk: Desk) -> None:
    desk.start()
    client = desk.connect()
    client.call("SET", "order:42", "TOKEN", "NX", "PX", LEASE)
    requests = [line.split("  ")[0].split() for line in commands(block)]
    expect([client.call(*request) for request in requests * 2], [OK, ONE, NULL, ZERO])


@runs("guide.md", "UPDATE accounts")
def fenced_table(block: str, _: Desk) -> None:
    read, write = commands(block)
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE TABLE accounts AS SELECT 1 AS id, 100 AS balance, 0 AS fence")
        expect([db.execute(read, {"fence": it}).fetchall() for it in (1, 2)], [[(100,)]] * 2)
        expect(db.execute(write, {"fence": 1, "balance": 70}).rowcount, 0)
        expect(db.execute(write, {"fence": 2, "balance": 150}).rowcount, 1)
        expect(db.execute(read, {"fence": 1}).fetchall(), [])


@runs("guide.md", "token = uuid")
def python(block: str, desk: Desk) -> None:
    desk.start()
    start = f"import redis, uuid\nclient = redis.Redis('{HERE}', {desk.port()})\n"
    ship = "def ship_order(fence): print(fence > 0, client.exists('order:42'))\n"
    desk.write("example.py", f"{start}{ship}{block}print(client.exists('order:42'))\n")
    desk.variables["PYTHON"] = str(tools.python() / "python")
    expect(desk.run('"$PYTHON" example.py'), "True 1\n0\n")


@runs("leases.md", "CACHE.GET")
@runs("leases.md", "ONCE.BEGIN")
def syntax(block: str, desk: Desk) -> None:
    """With and without the options, the first command grants, and then finds what was stored."""
    desk.start()
    client = desk.connect()
    timed = re.sub(r"\b(lease|ms|fresh|keep)\b", LEASE, block)
    for optional in (r"\[.*?\]", r"[][]"):
        begin, end = map(str.split, commands(re.sub(optional, "", timed)))
        expect(client.call(*begin).items[0].text in (b"fill", b"run"), True)
        expect(client.call(*end), ONE)
        expect(client.call(*begin).items[1].text.decode(), end[3])
        client.call("FLUSHALL")


@runs("leases.md", "$ redis-cli --json")
def lock_info(block: str, desk: Desk) -> None:
    desk.start()
    desk.connect().call("LOCK.ACQUIRE", "order:42", "mine", LEASE, "LABEL", "billing")
    queue(desk, "order:42", 1)
    desk.replay(block)


@runs("run.md", "leasehold run")
def wrapper(block: str, desk: Desk) -> None:
    desk.start()
    stub(desk, "backup.sh")
    expect(desk.run(block), "backup.sh ran under a fence\n")


@runs("run.md", "token=")
def steps(block: str, desk: Desk) -> None:
    desk.start()
    stub(desk, "migrate", "restart")
    expect(desk.run(block), "migrate ran\nrestart ran\n")
    expect(desk.connect().call("SET", "deploy", "another", "NX"), OK)
    expect("migrate" in desk.run(block, status=75), False)


@runs("diagnosis.md", "$ leasehold locks")
@runs("diagnosis.md", "$ leasehold why")
def stuck_locks(block: str, desk: Desk) -> None:
    desk.start()
    api, worker = desk.connect(name="api"), desk.connect(name="billing-worker")
    api.call("LOCK.ACQUIRE", "order:42", "mine", LEASE, "LABEL", "invoices")
    queue(desk, "order:42", 2)
    take_hash = "redis.call('HSET', KEYS[1], 'owner', 1) redis.call('PEXPIRE', KEYS[1], ARGV[1])"
    desk.connect().call("EVAL", take_hash, "1", "report", LEASE)
    api.call("SET", "sync", "mine", "NX", "PX", LEASE)
    for longer in ("700000", "800000"):
        api.call("EVAL", "redis.call('PEXPIRE', KEYS[1], ARGV[1])", "1", "sync", longer)
    worker.call("SET", "sync", "theirs")
    desk.replay(block)


@runs("diagnosis.md", "$ leasehold doctor")
def doctor(block: str, desk: Desk) -> None:
    start_redis(desk, "cache.internal", "--appendonly yes --appendfsync always")
    worker = desk.connect("cache.internal", name="billing-worker")
    [(command, shown)] = exchanges(block)
    watch = desk.start(command, until="Watching")
    for order in range(230):
        worker.call("SET", f"order:{order}:lock", f"{order * 7919:032x}", "NX", "PX", LEASE)
    for order in range(212):
        worker.call("DEL", f"order:{order}:lock")
    expect_alike(watch.interrupt(status=3), shown)


@runs("dashboard.md", "user viewer")
@runs("access.md", "# Workers")
def users(block: str, desk: Desk) -> None:
    desk.write("users.acl", block)
    desk.start("leasehold serve --acl-file users.acl")
    logins = re.findall(r"^user (\S+) on >(\S+)", block, re.MULTILINE)
    expect({desk.connect().call("AUTH", *login) for login in logins}, {OK})


@runs("dashboard.md", "scrape_configs")
def prometheus(block: str, desk: Desk) -> None:
    """A real Prometheus scrapes the first target, as the user that the page describes."""
    [acl] = (it for it in pages.blocks() if "user prometheus" in it.text)
    desk.host = "10.0.0.1"
    desk.write("users.acl", acl.text)
    desk.start("leasehold serve --acl-file users.acl --http 9379", until="listening on http")
    desk.write("/etc/prometheus/leasehold", "another-password")
    desk.write("prometheus.yml", "global: { scrape_interval: 1s }\n" + desk.localise(block))
    desk.variables["PROMETHEUS"] = str(tools.conda("prometheus", "2.34") / "prometheus")
    desk.start(f'"$PROMETHEUS" --web.listen-address {HERE}:9090', until="Server is ready")
    query = f"http://{HERE}:9090/api/v1/query?query=leasehold_lock_grants_total"
    wait_until("Prometheus had the metric", lambda: '"job":"leasehold"' in desk.fetch(query))


@runs("backup.md", "leasehold backup")
def backup(block: str, desk: Desk) -> None:
    desk.host = "10.0.0.1"
    old = desk.start()
    desk.connect().call("SET", "lock", "mine")
    desk.run(block)
    old.interrupt()
    desk.start("leasehold serve --dir /var/lib/leasehold")
    expect(desk.connect().call("GET", "lock").text, b"mine")


@runs("backup.md", "$ leasehold import")
def importing(block: str, desk: Desk) -> None:
    desk.host = "new"
    desk.start()
    start_redis(desk, "old")
    old = desk.connect("old")
    old.call("EVAL", "for key = 1, 48210 do redis.call('SET', key, 'token') end", "0")
    old.call("XADD", "events", "*", "field", "value")
    desk.replay(block, status=3)


@runs("keygen.md", "leasehold keygen")
def new_user(block: str, desk: Desk) -> None:
    desk.run(block)
    desk.start("leasehold serve --acl-file users.acl")
    password = (desk.path / "worker.secret").read_text().strip()
    expect(desk.connect().call("AUTH", "worker", password), OK)


@runs("server.md", "leasehold serve")
def synopsis(block: str, desk: Desk) -> None:
    desk.start(re.sub(r"[][]", "", block))
    expect(desk.connect().call("SET", "lock", "mine"), OK)


@runs("server.md", "port = ")
def config_file(block: str, desk: Desk) -> None:
    desk.write("leasehold.toml", desk.localise(block))
    desk.variables["LEASEHOLD_PORT"] = ""
    server = desk.start("leasehold serve --config leasehold.toml")
    expect_in(server.log.read_text(), f"listening on {HERE}:{desk.port(6380)}")
    expect((desk.path / "var/lib/leasehold").is_dir(), True)


@runs("access.md", "leasehold serve")
def tls(block: str, desk: Desk) -> None:
    files = certificates.issue(desk.path)
    Path(files.certificate).rename(desk.path / "cert.pem")
    Path(files.key).rename(desk.path / "key.pem")
    desk.write("secret", "a-long-password\n")
    server, client = commands(block)
    desk.start(server)
    expect_in(desk.run(f"{client} PING", typed="a-long-password\n"), "PONG")


@runs("cluster.md", "leasehold serve")
def three_hosts(block: str, desk: Desk) -> None:
    desk.write("/etc/leasehold/secret", desk.run("leasehold keygen token --quiet"))
    desk.write("/etc/leasehold/password", "PASSWORD\n")
    first, status = commands(block)
    for node in "123":
        desk.host = f"10.0.0.{node}"
        command = first.replace("--node-id 1", f"--node-id {node}")
        desk.start(command.replace("/var/lib/", f"/var/lib/{node}/"))
    wait_until("the cluster formed", lambda: desk.spawn(status).process.wait(60) == 0)


@runs("performance.md", "leasehold bench")
def bench(block: str, desk: Desk) -> None:
    desk.start()
    brief = re.sub(r"--(duration|commands) \w+", "--commands 2000", block)
    expect_in(desk.run(brief), '"workload":"acquire"')
