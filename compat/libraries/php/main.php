<?php

// The driver for Symfony Lock and PHPRedis session locking. It runs every scenario on every
// library at once, each in its own process and on a lock of its own.

declare(strict_types=1);

require __DIR__ . '/Owner.php';
require __DIR__ . '/scenarios.php';

// Each library, with the scenarios that it has no operation for.
const LIBRARIES = [
    'symfony-lock' => [],
    'phpredis-session' => ['renewal' => 'the lock gets its expiry once, when the session starts'],
];

function run(string $library, string $scenario): bool
{
    if ($reason = LIBRARIES[$library][$scenario] ?? null) {
        echo "$library $scenario n/a $reason\n";
        return true;
    }
    try {
        SCENARIOS[$scenario](fn (int $lease) => new Owner($library, "$library-$scenario", $lease));
        echo "$library $scenario ok\n";
        return true;
    } catch (Throwable $error) {
        fwrite(STDERR, "$error\n");
        echo "$library $scenario failed {$error->getMessage()}\n";
        return false;
    }
}

foreach (array_keys(LIBRARIES) as $library) {
    foreach (array_keys(SCENARIOS) as $scenario) {
        if (pcntl_fork() === 0) {
            exit(run($library, $scenario) ? 0 : 1);
        }
    }
}
$failed = false;
while (pcntl_wait($status) > 0) {
    $failed = $failed || $status !== 0;
}
exit($failed ? 1 : 0);
