import java.time.Duration;
import org.redisson.api.RLock;

/** Either half of Redisson's read-write lock. */
final class ReadWriteLock extends RedissonLock {
  private static final Duration SLICE = Duration.ofSeconds(2);

  ReadWriteLock(RLock half, Lease lease) {
    super(half, lease);
  }

  /**
   * When a writer releases, Redisson wakes only the threads that are already asleep. One that has
   * just been refused sleeps on beside a free lock, whatever the server, so it has to ask again.
   */
  @Override
  public boolean contend(Duration wait) throws InterruptedException {
    for (long slices = wait.dividedBy(SLICE); slices > 0; slices--) {
      if (acquire(SLICE)) {
        return true;
      }
    }
    return false;
  }
}
