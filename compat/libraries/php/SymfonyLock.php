<?php

declare(strict_types=1);

use Symfony\Component\Lock\LockFactory;
use Symfony\Component\Lock\LockInterface;
use Symfony\Component\Lock\Store\RedisStore;

require 'Symfony/Component/Lock/autoload.php';

final class SymfonyLock implements Lock
{
    private LockInterface $lock;

    public function __construct(string $name, int $lease)
    {
        $redis = new Redis();
        $redis->connect('tls://127.0.0.1', (int) getenv('LOCK_PORT'));
        $redis->auth(getenv('LOCK_PASSWORD'));
        $factory = new LockFactory(new RedisStore($redis));
        $this->lock = $factory->createLock($name, $lease, autoRelease: false);
    }

    public function tryAcquire(): bool
    {
        return $this->lock->acquire();
    }

    public function acquire(): bool
    {
        return $this->lock->acquire(blocking: true);
    }

    public function renew(): bool
    {
        $this->lock->refresh();
        return $this->lock->isAcquired();
    }

    public function release(): bool
    {
        $owned = $this->lock->isAcquired();
        $this->lock->release();
        return $owned;
    }
}
