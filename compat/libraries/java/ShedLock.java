import java.time.Duration;
import java.time.Instant;
import java.util.Map;
import net.javacrumbs.shedlock.core.LockConfiguration;
import net.javacrumbs.shedlock.core.LockProvider;
import net.javacrumbs.shedlock.core.SimpleLock;
import net.javacrumbs.shedlock.provider.redis.spring.RedisLockProvider;
import org.springframework.data.redis.connection.jedis.JedisClientConfiguration;
import org.springframework.data.redis.connection.jedis.JedisConnectionFactory;

/** ShedLock on Jedis, with and without the scripts that check the owner. */
final class ShedLock implements Lock {
  private static final String NO_WAIT = "ShedLock skips a task whose lock is taken";
  private static final String NO_OWNER = "without safeUpdate, a release is a plain DEL";

  private final LockProvider provider;
  private final String name;
  private final Lease lease;
  private SimpleLock held;

  private ShedLock(LockProvider provider, String name, Lease lease) {
    this.provider = provider;
    this.name = name;
    this.lease = lease;
  }

  static Map<String, Library> libraries(Server server) {
    var options = JedisClientConfiguration.builder();
    options.connectTimeout(Scenario.WAIT_LIMIT).readTimeout(Scenario.WAIT_LIMIT).useSsl();
    options.usePooling(); // Otherwise each request starts with a TLS handshake.
    var jedis = new JedisConnectionFactory(server.forSpring(), options.build());
    jedis.afterPropertiesSet();
    try (var connection = jedis.getConnection()) {
      connection.ping(); // Connects now, so that loading Jedis takes nothing out of a lease.
    }
    var plain = new RedisLockProvider.Builder(jedis).build();
    var safe = new RedisLockProvider.Builder(jedis).safeUpdate(true).build();
    return Map.of(
        "shedlock",
        library(plain, Map.of(Scenario.BLOCKING_WAIT, NO_WAIT, Scenario.NON_OWNER, NO_OWNER)),
        "shedlock-safe-update",
        library(safe, Map.of(Scenario.BLOCKING_WAIT, NO_WAIT)));
  }

  private static Library library(LockProvider provider, Map<Scenario, String> lacking) {
    return new Library((number, name, lease) -> new ShedLock(provider, name, lease), lacking);
  }

  /** ShedLock never waits, so this tries again as a scheduler would on its next tick. */
  @Override
  public boolean acquire(Duration wait) throws InterruptedException {
    Instant deadline = Instant.now().plus(wait);
    while (!tryAcquire()) {
      if (Instant.now().isAfter(deadline)) {
        return false;
      }
      Thread.sleep(50);
    }
    return true;
  }

  @Override
  public boolean tryAcquire() {
    var terms = new LockConfiguration(Instant.now(), name, lease.length, Duration.ZERO);
    held = provider.lock(terms).orElse(null);
    return held != null;
  }

  @Override
  public void renew() {
    held = held.extend(lease.length, Duration.ZERO).orElseThrow();
  }

  @Override
  public boolean release() {
    held.unlock();
    return true;
  }
}
