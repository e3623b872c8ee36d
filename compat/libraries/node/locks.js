// Adapts each library to the scenarios.

import { Mutex, Semaphore } from "redis-semaphore";
import Redlock from "redlock";

import { WAIT_LIMIT } from "./scenarios.js";

function redlock(client, name, lease) {
  const retryDelay = 50;
  const manager = new Redlock([client], { retryCount: 0, retryDelay, retryJitter: 20 });
  // Redlock counts a server error as a refusal, which would pass for a held lock.
  let serverError;
  manager.on("clientError", (error) => (serverError = error));
  async function granted(request) {
    const refusal = await request.then(() => null).catch(Redlock.LockError, (error) => error);
    if (serverError) throw serverError;
    return refusal === null;
  }

  let lock;
  const take = (options) =>
    manager.lockWithOptions(name, lease.ms, options).then((taken) => (lock = taken));
  return {
    tryAcquire: () => granted(take({})),
    acquire: () => take({ retryCount: WAIT_LIMIT / retryDelay }),
    renew: () => lock.extend(lease.ms),
    release: () => granted(lock.unlock()),
  };
}

function redisSemaphore(create, lease) {
  let lock;
  let loss;
  const options = {
    lockTimeout: lease.ms,
    refreshInterval: lease.renewed ? lease.ms / 6 : 0,
    // The default throws from a timer, which would end every other scenario too.
    onLockLost: (error) => (loss = error),
  };
  return {
    tryAcquire() {
      lock = create({ ...options, acquireAttemptsLimit: 1 });
      return lock.tryAcquire();
    },
    acquire() {
      lock = create({ ...options, acquireTimeout: WAIT_LIMIT });
      return lock.acquire();
    },
    // The library's timer renews, so this only reports a loss.
    renew() {
      if (loss) throw loss;
    },
    release: () => lock.release().then(() => true),
  };
}

export const libraries = {
  redlock,
  "redis-semaphore-mutex": (client, name, lease) =>
    redisSemaphore((options) => new Mutex(client, name, options), lease),
  "redis-semaphore": (client, name, lease) =>
    redisSemaphore((options) => new Semaphore(client, name, 1, options), lease),
};
