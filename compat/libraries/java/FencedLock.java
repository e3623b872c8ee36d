import java.time.Duration;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import org.redisson.api.RFencedLock;

/** Redisson's fenced lock. In every scenario, each holder's token must exceed the one before. */
final class FencedLock extends RedissonLock {
  private static final Map<String, Long> LAST_TOKENS = new ConcurrentHashMap<>();

  private final RFencedLock lock;

  FencedLock(RFencedLock lock, Lease lease) {
    super(lock, lease);
    this.lock = lock;
  }

  @Override
  public boolean acquire(Duration wait) {
    Long token = lock.tryLockAndGetToken(wait.toMillis(), leaseMillis, TimeUnit.MILLISECONDS);
    if (token == null) {
      return false;
    }
    Long last = LAST_TOKENS.put(lock.getName(), token);
    Scenario.expect(last == null || token > last, "token " + token + " came after " + last);
    return true;
  }
}
