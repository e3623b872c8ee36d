import java.util.ArrayList;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import org.redisson.Redisson;
import org.redisson.api.RLock;
import org.redisson.config.Config;

/**
 * Redisson's part in the benchmark.
 *
 * <p>{@code PORT KEY once} takes and releases a plain lock. {@code PORT KEY contend CONTENDERS
 * HOLD_MS RUN_MS} contends for a fair lock, and prints the turns as contenders.py does.
 */
final class Main {
  private static final long LEASE_SECONDS = 30;
  private static final long WARM_UP_NANOS = TimeUnit.SECONDS.toNanos(1);

  public static void main(String[] args) throws Exception {
    boolean once = args[2].equals("once");
    var config = new Config();
    // Without the cache, a script's text is in the command that runs it.
    config.setUseScriptCache(!once);
    config.useSingleServer().setAddress("redis://127.0.0.1:" + args[0]);
    var client = Redisson.create(config);
    try {
      if (once) {
        cycle(client.getLock(args[1]));
      } else {
        int contenders = Integer.parseInt(args[3]);
        long holdMillis = Long.parseLong(args[4]);
        contend(client.getFairLock(args[1]), contenders, holdMillis, Long.parseLong(args[5]));
      }
    } finally {
      client.shutdown();
    }
  }

  private static void cycle(RLock lock) {
    lock.lock(LEASE_SECONDS, TimeUnit.SECONDS);
    lock.unlock();
  }

  private static void contend(RLock lock, int contenders, long holdMillis, long runMillis)
      throws Exception {
    for (long start = System.nanoTime(); System.nanoTime() - start < WARM_UP_NANOS; ) {
      cycle(lock);
    }
    long end = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(runMillis);
    var tasks = new ArrayList<Callable<String>>();
    for (int number = 0; number < contenders; number++) {
      int contender = number;
      tasks.add(() -> takeTurns(lock, contender, holdMillis, end));
    }
    var threads = Executors.newFixedThreadPool(contenders);
    try {
      for (var turns : threads.invokeAll(tasks)) {
        System.out.print(turns.get());
      }
    } finally {
      threads.shutdown();
    }
  }

  private static String takeTurns(RLock lock, int contender, long holdMillis, long end)
      throws InterruptedException {
    var turns = new StringBuilder();
    while (System.nanoTime() - end < 0) {
      lock.lock(LEASE_SECONDS, TimeUnit.SECONDS);
      long acquired = System.nanoTime();
      Thread.sleep(holdMillis);
      long releasing = System.nanoTime();
      lock.unlock();
      turns.append(acquired).append(' ').append(releasing).append(' ');
      turns.append(contender).append('\n');
    }
    return turns.toString();
  }
}
