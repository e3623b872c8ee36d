import java.time.Duration;
import org.redisson.api.RedissonClient;

/** A Redisson lock that is always left to the watchdog, so it lasts until its client is gone. */
final class Watchdog implements Lock {
  private final Server server;
  private final String name;
  private final Lease lease;
  private RedissonClient client;

  Watchdog(Server server, String name, Lease lease) {
    this.server = server;
    this.name = name;
    this.lease = lease;
    client = RedissonLibraries.client(server, lease);
  }

  @Override
  public boolean acquire(Duration wait) throws InterruptedException {
    return lock().acquire(wait);
  }

  /** Acts out a crash and a restart. */
  @Override
  public void abandon() {
    client.shutdown();
    client = RedissonLibraries.client(server, lease);
  }

  @Override
  public boolean release() {
    return lock().release();
  }

  private Lock lock() {
    return new RedissonLock(client.getLock(name), Lease.RENEWED);
  }
}
