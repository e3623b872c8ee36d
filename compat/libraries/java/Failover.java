import java.io.IOException;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.redisson.Redisson;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/** Redisson's lock through a failover. compat/failover.py describes the exchange. */
final class Failover {
  private static final long LEASE_MILLIS = Long.parseLong(System.getenv("LOCK_MILLIS"));
  // Long enough to subscribe to the lock's channel, as any waiter does.
  private static final long WAIT_MILLIS = 100;

  public static void main(String[] arguments) {
    RLock lock = connect().getLock(System.getenv("LOCK_NAME"));
    Stream.of(0, 1, 2).forEach(worker -> new Thread(() -> contend(lock, worker)).start());
  }

  private static RedissonClient connect() {
    var addresses = Stream.of(System.getenv("LOCK_NODES").split(","));
    String[] nodes = addresses.map(address -> "redis://" + address).toArray(String[]::new);
    var config = new Config();
    config.setPassword(System.getenv("LOCK_PASSWORD"));
    if (System.getenv("LOCK_MODE").equals("cluster")) {
      config.useClusterServers().addNodeAddress(nodes);
    } else {
      config.useSentinelServers().setMasterName("leasehold").addSentinelAddress(nodes);
    }
    return Redisson.create(config);
  }

  private static void contend(RLock lock, int worker) {
    while (true) {
      try {
        Thread.sleep(50);
        takeTurn(lock, worker);
      } catch (RuntimeException | IOException | InterruptedException error) {
        System.err.println(error);
        System.out.println("error " + worker);
      }
    }
  }

  private static void takeTurn(RLock lock, int worker) throws IOException, InterruptedException {
    if (!lock.tryLock(WAIT_MILLIS, LEASE_MILLIS, TimeUnit.MILLISECONDS)) {
      System.out.println("refused " + worker);
      return;
    }
    System.out.println("held " + worker);
    if (System.in.read() < 0) {
      System.exit(0);
    }
    // The lock is reentrant, so a request that was sent again after a lost reply counts twice.
    do {
      lock.unlock();
    } while (lock.isHeldByCurrentThread());
  }
}
