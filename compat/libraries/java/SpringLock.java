import java.time.Duration;
import java.util.ConcurrentModificationException;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.lettuce.LettuceClientConfiguration;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.integration.redis.util.RedisLockRegistry;
import org.springframework.integration.redis.util.RedisLockRegistry.RedisLockType;

/** Spring Integration's RedisLockRegistry, on Lettuce. */
final class SpringLock implements Lock {
  private static final int SUBSCRIPTION_TRIES = 5;

  // Owners that shared a registry would queue inside the JVM, and never meet on the server.
  private final RedisLockRegistry registry;
  private final String name;

  private SpringLock(RedisConnectionFactory lettuce, RedisLockType type, String name, Lease lease) {
    registry = new RedisLockRegistry(lettuce, "spring", lease.length);
    registry.setRedisLockType(type);
    this.name = name;
  }

  static Map<String, Library> libraries(Server server) {
    var tls = LettuceClientConfiguration.builder().useSsl().build();
    var lettuce = new LettuceConnectionFactory(server.forSpring(), tls);
    lettuce.setEagerInitialization(true);
    lettuce.afterPropertiesSet();
    return Map.of(
        "spring-spin-lock", library(lettuce, RedisLockType.SPIN_LOCK),
        "spring-pub-sub-lock", library(lettuce, RedisLockType.PUB_SUB_LOCK));
  }

  private static Library library(RedisConnectionFactory lettuce, RedisLockType type) {
    return new Library((number, name, lease) -> subscribed(lettuce, type, name, lease));
  }

  /**
   * A registry subscribes when it is first refused, and is of no use if that takes over 2 s, TLS
   * handshake included. The limit cannot be set, so that is got over with here.
   */
  private static Lock subscribed(
      RedisConnectionFactory lettuce, RedisLockType type, String name, Lease lease) {
    var taken = new RedisLockRegistry(lettuce, "spring", Lease.LONG.length).obtain("taken");
    taken.lock();
    try {
      for (int tries = 1; ; tries++) {
        var owner = new SpringLock(lettuce, type, name, lease);
        try {
          Scenario.expect(!owner.registry.obtain("taken").tryLock(), "a held lock was granted");
          return owner;
        } catch (RuntimeException late) {
          if (tries == SUBSCRIPTION_TRIES) {
            throw late;
          }
          late.printStackTrace();
        }
      }
    } finally {
      taken.unlock();
    }
  }

  @Override
  public boolean acquire(Duration wait) throws InterruptedException {
    return registry.obtain(name).tryLock(wait.toMillis(), TimeUnit.MILLISECONDS);
  }

  @Override
  public void renew() {
    registry.renewLock(name);
  }

  @Override
  public boolean release() {
    try {
      registry.obtain(name).unlock();
      return true;
    } catch (ConcurrentModificationException notOwner) {
      return false;
    }
  }
}
