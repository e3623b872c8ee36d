// redis-semaphore's mutex on ioredis through a failover. compat/failover.py describes the exchange.

import console from "node:console";
import process from "node:process";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

import { Cluster, Redis } from "ioredis";
import { Mutex } from "redis-semaphore";

const { LOCK_MODE, LOCK_NAME, LOCK_NODES, LOCK_PASSWORD: password, LOCK_MILLIS } = process.env;
const nodes = LOCK_NODES.split(",")
  .map((address) => address.split(":"))
  .map(([host, port]) => ({ host, port: Number(port) }));
const client =
  LOCK_MODE === "cluster"
    ? new Cluster(nodes, { redisOptions: { password } })
    : new Redis({ name: "leasehold", sentinels: nodes, sentinelPassword: password, password });
client.on("error", (error) => console.error(String(error)));
const input = createInterface({ input: process.stdin }).on("close", () => process.exit());
const lines = input[Symbol.asyncIterator]();

async function takeTurn(worker) {
  const options = { lockTimeout: Number(LOCK_MILLIS), refreshInterval: 0, acquireAttemptsLimit: 1 };
  const mutex = new Mutex(client, LOCK_NAME, options);
  if (!(await mutex.tryAcquire())) return console.log("refused", worker);
  console.log("held", worker);
  await lines.next();
  await mutex.release();
}

["0", "1", "2"].forEach(async (worker) => {
  for (;;) {
    await takeTurn(worker).catch((error) => {
      console.error(String(error));
      console.log("error", worker);
    });
    await sleep(50);
  }
});
