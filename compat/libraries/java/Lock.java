import java.time.Duration;

/** One would-be owner of a named lock. It must release on the thread that acquired. */
interface Lock {
  /** Waits in the library's own way, for up to the given time. */
  boolean acquire(Duration wait) throws InterruptedException;

  /** Waits while the lock changes hands quickly. */
  default boolean contend(Duration wait) throws InterruptedException {
    return acquire(wait);
  }

  default boolean tryAcquire() throws InterruptedException {
    return acquire(Duration.ZERO);
  }

  /** Renews the lease, unless the library does that in the background. */
  default void renew() {}

  /** Stops whatever would keep the lock alive, without releasing it. */
  default void abandon() {}

  /** Returns false if the library says that this is not the owner. */
  boolean release();
}
