// The five scenarios, for any library. Each is given `newOwner(lease)`, which makes another
// would-be owner of the scenario's lock, with its own connection and these methods:
//
//   tryAcquire()  resolves to whether it got the lock
//   acquire()     waits in the library's own way, and rejects after about WAIT_LIMIT
//   renew()       renews the lease, unless the library does that in the background
//   release()     resolves to false if the library says that this is not the owner

import assert from "node:assert/strict";
import { performance } from "node:perf_hooks";
import { setTimeout as sleep } from "node:timers/promises";

// In milliseconds. A waiter's own timeout is well past PROMPTLY, and the long lease is past both,
// so that only a release can let a waiter in on time.
const SHORT = { ms: 3_000, renewed: false };
const RENEWED = { ...SHORT, renewed: true };
const PROMPTLY = 10_000;
export const WAIT_LIMIT = 30_000;
const LONG = { ms: 60_000, renewed: false };

const WORKERS = 4;
const ROUNDS = 10;

async function contention(newOwner) {
  let counter = 0;
  async function work(lock) {
    for (let round = 0; round < ROUNDS; round++) {
      await lock.acquire();
      const seen = counter;
      await sleep(5); // Without the lock, the other workers now read the same value.
      counter = seen + 1;
      assert(await lock.release(), "a worker's release was refused");
    }
  }
  const locks = await Promise.all(Array.from({ length: WORKERS }, () => newOwner(LONG)));
  await Promise.all(locks.map(work));
  assert(counter === WORKERS * ROUNDS, `updates were lost: the counter is ${counter}`);
}

async function renewal(newOwner) {
  const [holder, rival] = await Promise.all([RENEWED, LONG].map(newOwner));
  assert(await holder.tryAcquire(), "a free lock was refused");
  const until = performance.now() + 2 * RENEWED.ms;
  while (performance.now() < until) {
    await sleep(RENEWED.ms / 6);
    await holder.renew();
    assert(!(await rival.tryAcquire()), "a rival took a renewed lock");
  }
  assert(await holder.release(), "the holder's release was refused");
  assert(await rival.tryAcquire(), "the lock was not free after its release");
}

async function nonOwner(newOwner) {
  // A former owner, because some libraries send nothing for one that never held the lock.
  const [former, holder, rival] = await Promise.all([SHORT, LONG, LONG].map(newOwner));
  assert(await former.tryAcquire(), "a free lock was refused");
  await takeOnceExpired(holder);
  await former.release();
  assert(!(await rival.tryAcquire()), "a former owner freed the holder's lock");
  assert(await holder.release(), "the holder's release was refused");
  assert(await rival.tryAcquire(), "the lock was not free after its release");
}

async function expiry(newOwner) {
  const [holder, rival] = await Promise.all([SHORT, LONG].map(newOwner));
  const start = performance.now();
  assert(await holder.tryAcquire(), "a free lock was refused");
  await takeOnceExpired(rival);
  // A slow machine can only lengthen this, so the margin is just for rounding.
  assert(performance.now() - start > SHORT.ms - 100, "the lock was free before its lease ended");
}

async function blockingWait(newOwner) {
  const [holder, waiter] = await Promise.all([LONG, LONG].map(newOwner));
  assert(await holder.tryAcquire(), "a free lock was refused");
  const waiting = waiter.acquire();
  const acquiredWithin = (ms) => Promise.race([waiting.then(() => true), sleep(ms, false)]);
  assert(!(await acquiredWithin(2_000)), "the waiter did not wait");
  assert(await holder.release(), "the holder's release was refused");
  assert(await acquiredWithin(PROMPTLY), "the release did not wake the waiter");
  assert(!(await holder.tryAcquire()), "the waiter does not hold the lock");
}

async function takeOnceExpired(lock) {
  const deadline = performance.now() + SHORT.ms + PROMPTLY;
  while (!(await lock.tryAcquire())) {
    assert(performance.now() < deadline, "the lock never expired");
    await sleep(100);
  }
}

export const scenarios = {
  contention,
  renewal,
  "non-owner": nonOwner,
  expiry,
  "blocking-wait": blockingWait,
};
