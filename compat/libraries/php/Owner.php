<?php

declare(strict_types=1);

/**
 * One would-be owner of a lock. It runs in a process of its own, because PHP has one session per
 * process, and PHPRedis tells owners apart by process id.
 */
final class Owner
{
    /** @var resource */
    private $process;
    /** @var resource[] */
    private array $pipes = [];

    public function __construct(string $library, string $name, int $lease)
    {
        // The session handler takes no TLS options, so the CA is set for the whole process.
        $php = [PHP_BINARY, '-d', 'openssl.cafile=' . getenv('LOCK_CA')];
        $command = [...$php, __DIR__ . '/worker.php', $library, $name, (string) $lease];
        $this->process = proc_open($command, [['pipe', 'r'], ['pipe', 'w']], $this->pipes);
        // Waits until it is ready, so that starting up takes nothing out of a lease.
        $this->result();
    }

    public function __destruct()
    {
        proc_terminate($this->process);
        proc_close($this->process);
    }

    /** Calls a method of the worker's Lock. */
    public function call(string $method): bool
    {
        $this->start($method);
        return $this->result();
    }

    public function start(string $method): void
    {
        fwrite($this->pipes[0], "$method\n");
    }

    public function finishesWithin(int $seconds): bool
    {
        [$readable, $none] = [[$this->pipes[1]], null];
        return stream_select($readable, $none, $none, $seconds) === 1;
    }

    public function result(): bool
    {
        return match ($this->finishesWithin(WAIT_LIMIT) ? fgets($this->pipes[1]) : null) {
            "true\n" => true,
            "false\n" => false,
            null => throw new RuntimeException('a worker is stuck'),
            default => throw new RuntimeException('a worker crashed'),
        };
    }
}
