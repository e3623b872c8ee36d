<?php

declare(strict_types=1);

/** What the scenarios need from a library. */
interface Lock
{
    public function tryAcquire(): bool;

    /** Waits in the library's own way, for as long as it takes. */
    public function acquire(): bool;

    public function renew(): bool;

    /** Returns false if the library says that this is not the owner. */
    public function release(): bool;
}
