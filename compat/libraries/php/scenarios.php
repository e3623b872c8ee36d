<?php

// The five scenarios, for any library. Each is given `$newOwner($lease)`, which makes another
// Owner for the scenario's lock.

declare(strict_types=1);

// In seconds. The long lease is past both limits, so that only a release can let a waiter in.
const SHORT_LEASE = 3;
const PROMPTLY = 10;
const WAIT_LIMIT = 30;
const LONG_LEASE = 60;

const WORKERS = 4;
const ROUNDS = 10;

const SCENARIOS = [
    'contention' => 'contention',
    'renewal' => 'renewal',
    'non-owner' => 'nonOwner',
    'expiry' => 'expiry',
    'blocking-wait' => 'blockingWait',
];

function contention(callable $newOwner): void
{
    $counter = 0;
    // Each worker is a coroutine that yields whenever the others could run.
    $work = function (Owner $owner) use (&$counter): Generator {
        for ($round = 0; $round < ROUNDS; $round++) {
            $owner->start('acquire');
            for ($deadline = now() + WAIT_LIMIT; !$owner->finishesWithin(0); yield) {
                expect(now() < $deadline, 'a worker never got the lock');
            }
            expect($owner->result(), 'a worker gave up');
            $seen = $counter;
            yield; // Without the lock, the other workers now read the same value.
            $counter = $seen + 1;
            expect($owner->call('release'), "a worker's release was refused");
        }
    };
    $workers = array_map(fn () => $work($newOwner(LONG_LEASE)), range(1, WORKERS));
    while ($workers = array_filter($workers, fn (Generator $worker) => $worker->valid())) {
        usleep(5_000);
        foreach ($workers as $worker) {
            $worker->next();
        }
    }
    expect($counter === WORKERS * ROUNDS, "updates were lost: the counter is $counter");
}

function renewal(callable $newOwner): void
{
    [$holder, $rival] = array_map($newOwner, [SHORT_LEASE, LONG_LEASE]);
    expect($holder->call('tryAcquire'), 'a free lock was refused');
    for ($until = now() + 2 * SHORT_LEASE; now() < $until;) {
        usleep(intdiv(SHORT_LEASE * 1_000_000, 6));
        expect($holder->call('renew'), 'a renewal was refused');
        expect(!$rival->call('tryAcquire'), 'a rival took a renewed lock');
    }
    expect($holder->call('release'), "the holder's release was refused");
    expect($rival->call('tryAcquire'), 'the lock was not free after its release');
}

function nonOwner(callable $newOwner): void
{
    // A former owner, because some libraries send nothing for one that never held the lock.
    [$former, $holder, $rival] = array_map($newOwner, [SHORT_LEASE, LONG_LEASE, LONG_LEASE]);
    expect($former->call('tryAcquire'), 'a free lock was refused');
    takeOnceExpired($holder);
    expect(!$former->call('release'), "a former owner's release was not refused");
    expect(!$rival->call('tryAcquire'), "a former owner freed the holder's lock");
    expect($holder->call('release'), "the holder's release was refused");
    expect($rival->call('tryAcquire'), 'the lock was not free after its release');
}

function expiry(callable $newOwner): void
{
    [$holder, $rival] = array_map($newOwner, [SHORT_LEASE, LONG_LEASE]);
    $start = now();
    expect($holder->call('tryAcquire'), 'a free lock was refused');
    takeOnceExpired($rival);
    // A slow machine can only lengthen this, so the margin is just for rounding.
    expect(now() - $start > SHORT_LEASE - 0.1, 'the lock was free before its lease ended');
}

function blockingWait(callable $newOwner): void
{
    [$holder, $waiter] = array_map($newOwner, [LONG_LEASE, LONG_LEASE]);
    expect($holder->call('tryAcquire'), 'a free lock was refused');
    $waiter->start('acquire');
    expect(!$waiter->finishesWithin(2), 'the waiter did not wait');
    expect($holder->call('release'), "the holder's release was refused");
    expect($waiter->finishesWithin(PROMPTLY), 'the release did not wake the waiter');
    expect($waiter->result(), 'the waiter gave up');
    expect(!$holder->call('tryAcquire'), 'the waiter does not hold the lock');
}

function takeOnceExpired(Owner $owner): void
{
    $deadline = now() + SHORT_LEASE + PROMPTLY;
    while (!$owner->call('tryAcquire')) {
        expect(now() < $deadline, 'the lock never expired');
        usleep(100_000);
    }
}

function expect(bool $condition, string $otherwise): void
{
    if (!$condition) {
        throw new AssertionError($otherwise);
    }
}

function now(): float
{
    return hrtime(true) / 1e9;
}
