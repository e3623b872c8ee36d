<?php
// The usual lock recipes with PHPRedis. Usage: php locks.php PORT

declare(strict_types=1);

const RENEW = 'if redis.call("get", KEYS[1]) == ARGV[1] then
    return redis.call("pexpire", KEYS[1], ARGV[2]) end return 0';
const RELEASE = 'if redis.call("get", KEYS[1]) == ARGV[1] then
    return redis.call("del", KEYS[1]) end return 0';
const ACQUIRE = 'if redis.call("setnx", KEYS[1], ARGV[1]) == 1 then
    return redis.call("expire", KEYS[1], ARGV[2]) end return 0';

function connect(int $port): Redis
{
    $redis = new Redis();
    $redis->connect('127.0.0.1', $port);
    return $redis;
}

function expect(mixed $expected, mixed $got): void
{
    if ($expected !== $got) {
        throw new RuntimeException('expected ' . json_encode($expected) . ', got ' . json_encode($got));
    }
}

function expectLease(Redis $redis, string $key, int $seconds): void
{
    expect(true, $redis->ttl($key) > $seconds - 10 && $redis->ttl($key) <= $seconds);
    expect(true, $redis->pttl($key) > ($seconds - 10) * 1000 && $redis->pttl($key) <= $seconds * 1000);
}

/** Releases by WATCH and MULTI. `$meanwhile` runs between the check and the delete. */
function releaseWatched(Redis $redis, string $key, string $token, ?callable $meanwhile = null): bool
{
    $redis->watch($key);
    if ($redis->get($key) !== $token) {
        $redis->unwatch();
        return false;
    }
    if ($meanwhile !== null) {
        $meanwhile();
    }
    return $redis->multi()->del($key)->exec() === [1];
}

$alice = connect((int) $argv[1]);
$bob = connect((int) $argv[1]);

// 1. Take a lock. The winner gets true; the loser gets false and changes nothing.
expect(true, $alice->set('job:ex', 'alice', ['nx', 'ex' => 30]));
expect(true, $alice->set('job:px', 'alice', ['nx', 'px' => 30000]));
// PHPRedis 5 has no option for an absolute deadline.
expect(true, $alice->rawCommand('SET', 'job:exat', 'alice', 'NX', 'EXAT', time() + 30));
expect(true, $alice->rawCommand('SET', 'job:pxat', 'alice', 'NX', 'PXAT', (time() + 30) * 1000));
foreach (['job:ex', 'job:px', 'job:exat', 'job:pxat'] as $key) {
    expect(false, $bob->set($key, 'bob', ['nx', 'ex' => 999]));
    expect('alice', $bob->get($key));
    expectLease($bob, $key, 30);
}
expect(-2, $bob->ttl('job:missing'));

// 2. Renew and release only as the owner.
expect(0, $bob->eval(RENEW, ['job:ex', 'bob', 60000], 1));
expect(1, $alice->eval(RENEW, ['job:ex', 'alice', 60000], 1));
expectLease($alice, 'job:ex', 60);
expect(0, $bob->eval(RELEASE, ['job:ex', 'bob'], 1));
expect(1, $alice->evalSha(sha1(RELEASE), ['job:ex', 'alice'], 1));

expect(false, $bob->rawCommand('SET', 'job:px', 'bob', 'IFEQ', 'bob', 'EX', 60));
expect(true, $alice->rawCommand('SET', 'job:px', 'alice', 'IFEQ', 'alice', 'EX', 60));
expect(0, $bob->rawCommand('DELEX', 'job:px', 'IFEQ', 'bob'));
expect(1, $alice->rawCommand('DELEX', 'job:px', 'IFEQ', 'alice'));

expect(false, releaseWatched($bob, 'job:exat', 'bob'));
expect(true, releaseWatched($alice, 'job:exat', 'alice'));
// The lock changes hands after Alice has checked it, so her delete must not run.
expect(false, releaseWatched($alice, 'job:pxat', 'alice', fn () => $bob->set('job:pxat', 'bob', 30)));
expect('bob', $bob->get('job:pxat'));

// 3. The older recipes. A crash between these two commands leaves a lock that never expires.
expect(true, $alice->setnx('old:steps', 'alice'));
expect(-1, $alice->ttl('old:steps'));
expect(true, $alice->expire('old:steps', 30));

// MULTI closes that gap, but a loser's EXPIRE still runs and extends the holder's lease.
expect([true, true], $alice->multi()->setnx('old:multi', 'alice')->expire('old:multi', 30)->exec());
expect([false, true], $bob->multi()->setnx('old:multi', 'bob')->expire('old:multi', 900)->exec());
expectLease($alice, 'old:multi', 900);

// A script can set the expiry only for the winner.
expect(1, $alice->eval(ACQUIRE, ['old:script', 'alice', 30], 1));
expect(0, $bob->eval(ACQUIRE, ['old:script', 'bob', 900], 1));
expectLease($alice, 'old:script', 30);

echo "all as expected\n";
