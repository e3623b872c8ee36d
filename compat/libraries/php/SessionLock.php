<?php

declare(strict_types=1);

/** The lock that PHPRedis holds from the start of a session until the session is written. */
final class SessionLock implements Lock
{
    private const FOREVER = -1;

    public function __construct(private string $name, int $lease)
    {
        $query = http_build_query(['auth' => getenv('LOCK_PASSWORD')]);
        ini_set('session.save_handler', 'redis');
        ini_set('session.save_path', 'tls://127.0.0.1:' . getenv('LOCK_PORT') . "?$query");
        ini_set('redis.session.locking_enabled', '1');
        ini_set('redis.session.lock_expire', $lease);
        ini_set('redis.session.lock_wait_time', 20_000);
    }

    public function tryAcquire(): bool
    {
        return $this->start(retries: 1); // Zero would mean the default.
    }

    public function acquire(): bool
    {
        return $this->start(self::FOREVER);
    }

    public function renew(): bool
    {
        throw new LogicException('a session lock cannot be renewed');
    }

    public function release(): bool
    {
        // PHP does not write a session that has not changed.
        $_SESSION['requests'] = ($_SESSION['requests'] ?? 0) + 1;
        return !self::complains('/Failed to (refresh|write) session/', session_write_close(...));
    }

    private function start(int $retries): bool
    {
        ini_set('redis.session.lock_retries', $retries);
        session_id($this->name);
        // Without the lock, the session starts all the same, and only a notice says so.
        if (self::complains('/session lock was not successful/', session_start(...))) {
            session_abort();
            return false;
        }
        return true;
    }

    /** Returns whether the action raised the expected notice or warning. Any other is an error. */
    private static function complains(string $expected, callable $action): bool
    {
        $complained = false;
        set_error_handler(function (int $level, string $message) use ($expected, &$complained) {
            $complained = preg_match($expected, $message) || throw new ErrorException($message);
        });
        try {
            $action();
        } finally {
            restore_error_handler();
        }
        return $complained;
    }
}
