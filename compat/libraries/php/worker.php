<?php

// The process behind an Owner. It reads method names, calls them on its lock, and prints the
// results.

declare(strict_types=1);

require __DIR__ . '/Lock.php';
require __DIR__ . '/SessionLock.php';
require __DIR__ . '/SymfonyLock.php';

[, $library, $name, $lease] = $argv;
$lock = match ($library) {
    'symfony-lock' => new SymfonyLock($name, (int) $lease),
    'phpredis-session' => new SessionLock($name, (int) $lease),
};

// Not echo, because PHP will not start a session after any output.
fwrite(STDOUT, "true\n");
while (($method = fgets(STDIN)) !== false) {
    fwrite(STDOUT, $lock->{trim($method)}() ? "true\n" : "false\n");
}
