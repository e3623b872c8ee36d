import java.util.List;
import java.util.Map;
import java.util.function.BiFunction;
import java.util.stream.Stream;
import org.redisson.Redisson;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/** Redisson's locks and semaphores. */
final class RedissonLibraries {
  // Redisson knows an owner by client and thread, so each owner of a lock needs its own client.
  private final List<RedissonClient> clients;

  private RedissonLibraries(Server server) {
    clients =
        Stream.generate(() -> client(server, Lease.RENEWED)).limit(Scenario.MOST_OWNERS).toList();
  }

  static Map<String, Library> connect(Server server) {
    var redisson = new RedissonLibraries(server);
    return Map.of(
        "redisson-lock", redisson.locks(RedissonClient::getLock),
        "redisson-fair-lock", redisson.locks(RedissonClient::getFairLock),
        "redisson-write-lock", new Library(redisson::writer),
        "redisson-read-lock", new Library(redisson::readerOrWriter),
        "redisson-fenced-lock", new Library(redisson::fenced),
        "redisson-watchdog", new Library((n, name, lease) -> new Watchdog(server, name, lease)),
        "redisson-semaphore", new Library(redisson::semaphore, Semaphore.LACKING),
        "redisson-expirable-semaphore", new Library(redisson::expirableSemaphore));
  }

  static RedissonClient client(Server server, Lease watchdogLease) {
    var config = new Config();
    config.setPassword(server.password());
    config.setLockWatchdogTimeout(watchdogLease.millis());
    // The default numbers of threads and connections are meant for one client in a process.
    config.setThreads(2).setNettyThreads(2);
    // By default a script is sent again after 3 s, and a reentrant lock would count it twice.
    int patience = (int) Scenario.WAIT_LIMIT.toMillis();
    config
        .useSingleServer()
        .setAddress("rediss://" + server.host() + ":" + server.port())
        .setTimeout(patience)
        .setConnectTimeout(patience)
        .setSubscriptionTimeout(patience)
        .setConnectionMinimumIdleSize(2)
        .setConnectionPoolSize(2);
    return Redisson.create(config);
  }

  private Library locks(BiFunction<RedissonClient, String, RLock> kind) {
    return new Library(
        (number, name, lease) -> new RedissonLock(kind.apply(clients.get(number), name), lease));
  }

  private Lock writer(int number, String name, Lease lease) {
    return new ReadWriteLock(clients.get(number).getReadWriteLock(name).writeLock(), lease);
  }

  /** One reader among writers excludes them and is excluded, so it fits every scenario. */
  private Lock readerOrWriter(int number, String name, Lease lease) {
    var pair = clients.get(number).getReadWriteLock(name);
    return new ReadWriteLock(number == 0 ? pair.readLock() : pair.writeLock(), lease);
  }

  private Lock fenced(int number, String name, Lease lease) {
    return new FencedLock(clients.get(number).getFencedLock(name), lease);
  }

  private Lock semaphore(int number, String name, Lease lease) {
    return new Semaphore(clients.get(number).getSemaphore(name));
  }

  private Lock expirableSemaphore(int number, String name, Lease lease) {
    return new ExpirableSemaphore(clients.get(number).getPermitExpirableSemaphore(name), lease);
  }
}
