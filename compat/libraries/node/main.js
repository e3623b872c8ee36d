// Runs every scenario on every library at once, each on a lock of its own.

import console from "node:console";
import { readFileSync } from "node:fs";
import process from "node:process";

import { Redis } from "ioredis";

import { libraries } from "./locks.js";
import { scenarios } from "./scenarios.js";

async function connect() {
  const client = new Redis({
    host: "127.0.0.1",
    port: Number(process.env.LOCK_PORT),
    password: process.env.LOCK_PASSWORD,
    tls: { ca: readFileSync(process.env.LOCK_CA) },
    lazyConnect: true,
  });
  // Connects now, so that the handshake takes nothing out of a lease.
  await client.connect();
  return client;
}

async function run(library, scenario) {
  const newOwner = async (lease) =>
    libraries[library](await connect(), `${library}-${scenario}`, lease);
  try {
    await scenarios[scenario](newOwner);
    console.log(library, scenario, "ok");
  } catch (error) {
    console.error(error);
    console.log(library, scenario, "failed", String(error).split("\n")[0]);
    process.exitCode = 1;
  }
}

await Promise.all(
  Object.keys(libraries).flatMap((library) =>
    Object.keys(scenarios).map((scenario) => run(library, scenario)),
  ),
);
// The open connections would keep the process alive.
process.stdout.write("", () => process.exit());
