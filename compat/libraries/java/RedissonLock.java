import java.time.Duration;
import java.util.concurrent.TimeUnit;
import org.redisson.api.RLock;

/** Any of Redisson's reentrant locks. */
class RedissonLock implements Lock {
  /** Redisson's only way to renew a lock is to give no lease, which starts the watchdog. */
  private static final long WATCHDOG = -1;

  private final RLock lock;
  final long leaseMillis;

  RedissonLock(RLock lock, Lease lease) {
    this.lock = lock;
    leaseMillis = lease == Lease.RENEWED ? WATCHDOG : lease.millis();
  }

  @Override
  public boolean acquire(Duration wait) throws InterruptedException {
    return lock.tryLock(wait.toMillis(), leaseMillis, TimeUnit.MILLISECONDS);
  }

  @Override
  public boolean release() {
    try {
      lock.unlock();
      return true;
    } catch (IllegalMonitorStateException notOwner) {
      return false;
    }
  }
}
