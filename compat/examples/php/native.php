<?php
// Locks, cache fill and run-once keys with PHPRedis. Usage: php native.php PORT

declare(strict_types=1);

const LEASE = 30000;
const WAIT = 20000;

function expect(mixed $expected, mixed $got): void
{
    if ($expected !== $got) {
        throw new RuntimeException('expected ' . json_encode($expected) . ', got ' . json_encode($got));
    }
}

/** PHPRedis throws for some errors, and for others returns false and keeps the text. */
function errorCode(Redis $redis, string|int ...$command): string
{
    $redis->clearLastError();
    try {
        $redis->rawCommand(...$command);
        $error = $redis->getLastError() ?? '';
    } catch (RedisException $exception) {
        $error = $exception->getMessage();
    }
    return explode(' ', $error)[0];
}

$redis = new Redis();
$redis->connect('127.0.0.1', (int) $argv[1]);
// Longer than any WAIT.
$redis->setOption(Redis::OPT_READ_TIMEOUT, 30);
$call = $redis->rawCommand(...);

// 1. Locks. PHPRedis gives a null as false.
[$fence, $valid] = $call('LOCK.ACQUIRE', 'order:42', 'alice', LEASE);
expect(LEASE, $valid);
expect(false, $call('LOCK.ACQUIRE', 'order:42', 'bob', LEASE));
expect(false, $redis->set('order:42', 'bob', ['nx', 'px' => LEASE]));
expect($fence, $call('LOCK.FENCE', 'order:42', 'alice'));
expect(1, $call('LOCK.GUARD', 'order:42', 'alice', 'INCR', 'shipped'));

// Alice cuts her lease short, and Bob waits for it to lapse.
expect(1, $call('LOCK.RENEW', 'order:42', 'alice', 50));
expect(true, $call('LOCK.ACQUIRE', 'order:42', 'bob', LEASE, 'WAIT', WAIT)[0] > $fence);
expect('NOTHELD', errorCode($redis, 'LOCK.GUARD', 'order:42', 'alice', 'INCR', 'shipped'));
expect('1', $redis->get('shipped'));
expect(0, $call('LOCK.RELEASE', 'order:42', 'alice'));
expect(1, $call('LOCK.RELEASE', 'order:42', 'bob'));

// 2. Cache fill. One caller loads a missing entry.
expect(['fill', false], $call('CACHE.GET', 'price:7', 'alice', LEASE));
expect(['busy', false], $call('CACHE.GET', 'price:7', 'bob', LEASE));
expect(1, $call('CACHE.FILL', 'price:7', 'alice', '9.99', 1, 'STALE', 600000));
usleep(10000);

// One caller refreshes a stale entry, and the others use it meanwhile.
expect(['fill', '9.99'], $call('CACHE.GET', 'price:7', 'bob', LEASE));
expect(['stale', '9.99'], $call('CACHE.GET', 'price:7', 'carol', LEASE));
expect(1, $call('CACHE.FILL', 'price:7', 'bob', '10.49', 60000));
expect(['hit', '10.49'], $call('CACHE.GET', 'price:7', 'carol', LEASE));

// 3. Run once. Alice stalls past her lease, so Bob runs the work again, with a higher fence.
$begin = fn (string $token, int $lease) =>
    $call('ONCE.BEGIN', 'pay:1', $token, $lease, 'FINGERPRINT', '20 EUR', 'WAIT', WAIT);
[$first, $second] = [$begin('alice', 50), $begin('bob', LEASE)];
expect(['run', 'run', true], [$first[0], $second[0], $second[1] > $first[1]]);
expect(0, $call('ONCE.FINISH', 'pay:1', 'alice', 'receipt 1', 86400000));
expect(1, $call('ONCE.FINISH', 'pay:1', 'bob', 'receipt 2', 86400000));
expect(['done', 'receipt 2'], $begin('carol', LEASE));
expect('MISMATCH', errorCode($redis, 'ONCE.BEGIN', 'pay:1', 'dave', LEASE, 'FINGERPRINT', '5 EUR'));

echo "all as expected\n";
