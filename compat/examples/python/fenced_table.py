"""A SQLite table that refuses a holder whose lease has lapsed. Usage: python fenced_table.py PORT

Alice reads a balance and stalls past her lease. Bob takes the lock and makes a deposit. When Alice
wakes, her write would erase it, and only the table can stop her.
"""

import sqlite3
import sys
from collections.abc import Callable
from contextlib import closing
from typing import Any

import redis


def claim(db: sqlite3.Connection, fence: int) -> int | None:
    """Reads the balance and shuts out earlier holders, unless a later one has been here."""
    with db:
        row = db.execute(
            "UPDATE accounts SET fence = :fence WHERE id = 1 AND fence <= :fence RETURNING balance",
            {"fence": fence},
        ).fetchone()
    return None if row is None else int(row[0])


def store(db: sqlite3.Connection, fence: int, balance: int) -> bool:
    with db:
        update = "UPDATE accounts SET balance = ? WHERE id = 1 AND fence = ?"
        return db.execute(update, (balance, fence)).rowcount == 1


def stall_and_wake(call: Callable[..., Any], db: sqlite3.Connection) -> None:
    alice, _ = call("LOCK.ACQUIRE", "account:1", "alice", 50)
    assert claim(db, alice) == 100

    # Alice never releases. Bob's wait ends when her lease does.
    bob, _ = call("LOCK.ACQUIRE", "account:1", "bob", 30_000, "WAIT", 20_000)
    assert bob > alice
    assert claim(db, bob) == 100

    # She is refused both before his write and after it.
    assert not store(db, alice, 100 - 30)
    assert store(db, bob, 100 + 50)
    assert not store(db, alice, 100 - 30)
    assert claim(db, alice) is None
    assert call("LOCK.RELEASE", "account:1", "alice") == 0
    assert call("LOCK.RELEASE", "account:1", "bob") == 1

    # She starts over. A lock taken with SET NX has a fence too.
    assert call("SET", "account:1", "alice-2", "NX", "PX", 30_000)
    alice = call("LOCK.FENCE", "account:1", "alice-2")
    assert claim(db, alice) == 150
    assert store(db, alice, 150 - 30)
    assert db.execute("SELECT balance, fence FROM accounts").fetchall() == [(120, alice)]


def main(port: int) -> None:
    client = redis.Redis("127.0.0.1", port, socket_timeout=30)
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance INTEGER, fence INTEGER)")
        db.execute("INSERT INTO accounts VALUES (1, 100, 0)")
        stall_and_wake(client.execute_command, db)
    print("all as expected")


if __name__ == "__main__":
    main(int(sys.argv[1]))
