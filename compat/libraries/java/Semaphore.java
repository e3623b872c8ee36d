import java.time.Duration;
import java.util.Map;
import org.redisson.api.RSemaphore;

/** Redisson's plain semaphore, with one permit. */
final class Semaphore implements Lock {
  static final Map<Scenario, String> LACKING =
      Map.of(
          Scenario.RENEWAL, "permits have no lease to renew",
          Scenario.NON_OWNER, "permits have no owner, so anyone may release one",
          Scenario.EXPIRY, "permits never expire");

  private final RSemaphore semaphore;

  Semaphore(RSemaphore semaphore) {
    this.semaphore = semaphore;
    semaphore.trySetPermits(1);
  }

  @Override
  public boolean acquire(Duration wait) throws InterruptedException {
    return semaphore.tryAcquire(wait);
  }

  @Override
  public boolean release() {
    semaphore.release();
    return true;
  }
}
