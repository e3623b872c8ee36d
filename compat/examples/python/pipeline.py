"""A million locks in one redis-py pipeline, which writes everything before it reads anything.

Usage: python pipeline.py PORT
"""

import sys

import redis

COUNT = 1_000_000


def main(port: int) -> None:
    client = redis.Redis(port=port, socket_timeout=120)
    for transaction in (False, True):
        pipeline = client.pipeline(transaction=transaction)
        for number in range(COUNT):
            pipeline.set(f"lock:{transaction}:{number}", "token", nx=True, ex=600)
        if pipeline.execute() != [True] * COUNT:
            sys.exit(f"a lock was refused with transaction={transaction}")
    print("all as expected")


if __name__ == "__main__":
    main(int(sys.argv[1]))
