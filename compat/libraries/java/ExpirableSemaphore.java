import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.time.Duration;
import org.redisson.api.RPermitExpirableSemaphore;

/** Redisson's semaphore whose permits have ids and leases, with one permit. */
final class ExpirableSemaphore implements Lock {
  private final RPermitExpirableSemaphore semaphore;
  private final Lease lease;
  private String permit;

  ExpirableSemaphore(RPermitExpirableSemaphore semaphore, Lease lease) {
    this.semaphore = semaphore;
    this.lease = lease;
    semaphore.trySetPermits(1);
  }

  @Override
  public boolean acquire(Duration wait) throws InterruptedException {
    permit = semaphore.tryAcquire(wait.toMillis(), lease.millis(), MILLISECONDS);
    return permit != null;
  }

  @Override
  public void renew() {
    boolean renewed = semaphore.updateLeaseTime(permit, lease.millis(), MILLISECONDS);
    Scenario.expect(renewed, "a renewal was refused");
  }

  @Override
  public boolean release() {
    return semaphore.tryRelease(permit);
  }
}
