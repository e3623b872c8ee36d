import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicInteger;

/** The five scenarios, for any library. Each is played by one owner for each of its leases. */
enum Scenario {
  CONTENTION(Lease.LONG, Lease.LONG, Lease.LONG, Lease.LONG) {
    @Override
    void play(List<Lock> owners) throws InterruptedException, ExecutionException {
      var counter = new AtomicInteger();
      var workers = owners.stream().map(lock -> inBackground(() -> work(lock, counter))).toList();
      for (var worker : workers) {
        worker.get();
      }
      int total = counter.get();
      expect(total == owners.size() * ROUNDS, "updates were lost: the counter is " + total);
    }

    private Void work(Lock lock, AtomicInteger counter) throws InterruptedException {
      for (int round = 0; round < ROUNDS; round++) {
        expect(lock.contend(WAIT_LIMIT), "a worker never got the lock");
        int seen = counter.get();
        Thread.sleep(5); // Without the lock, the other workers now read the same value.
        counter.set(seen + 1);
        expect(lock.release(), "a worker's release was refused");
      }
      return null;
    }
  },

  RENEWAL(Lease.RENEWED, Lease.LONG) {
    @Override
    void play(List<Lock> owners) throws InterruptedException {
      Lock holder = owners.get(0);
      Lock rival = owners.get(1);
      expect(holder.tryAcquire(), "a free lock was refused");
      for (long start = now(); now() - start < 2 * Lease.RENEWED.millis(); ) {
        Thread.sleep(Lease.RENEWED.millis() / 6);
        holder.renew();
        expect(!rival.tryAcquire(), "a rival took a renewed lock");
      }
      expect(holder.release(), "the holder's release was refused");
      expect(rival.tryAcquire(), "the lock was not free after its release");
    }
  },

  /** Uses a former owner, because some libraries send nothing for one that never held the lock. */
  NON_OWNER(Lease.SHORT, Lease.LONG, Lease.LONG) {
    @Override
    void play(List<Lock> owners) throws InterruptedException {
      Lock former = owners.get(0);
      Lock holder = owners.get(1);
      Lock rival = owners.get(2);
      expect(former.tryAcquire(), "a free lock was refused");
      former.abandon();
      takeOnceExpired(holder);
      former.release();
      expect(!rival.tryAcquire(), "a former owner freed the holder's lock");
      expect(holder.release(), "the holder's release was refused");
      expect(rival.tryAcquire(), "the lock was not free after its release");
    }
  },

  EXPIRY(Lease.SHORT, Lease.LONG) {
    @Override
    void play(List<Lock> owners) throws InterruptedException {
      Lock holder = owners.get(0);
      long start = now();
      expect(holder.tryAcquire(), "a free lock was refused");
      holder.abandon();
      takeOnceExpired(owners.get(1));
      // A slow machine can only lengthen this, so the margin is just for rounding.
      long lasted = now() - start;
      expect(lasted > Lease.SHORT.millis() - 100, "the lock was free before its lease ended");
    }
  },

  BLOCKING_WAIT(Lease.LONG, Lease.LONG) {
    @Override
    void play(List<Lock> owners) throws InterruptedException, ExecutionException {
      Lock holder = owners.get(0);
      Lock waiter = owners.get(1);
      expect(holder.tryAcquire(), "a free lock was refused");
      Future<Boolean> waiting = inBackground(() -> waiter.acquire(WAIT_LIMIT));
      expect(!finishesWithin(waiting, Duration.ofSeconds(2)), "the waiter did not wait");
      expect(holder.release(), "the holder's release was refused");
      expect(finishesWithin(waiting, PROMPTLY), "the release did not wake the waiter");
      expect(waiting.get(), "the waiter gave up");
      expect(!holder.tryAcquire(), "the waiter does not hold the lock");
    }
  };

  static final int MOST_OWNERS = 4;
  private static final int ROUNDS = 10;
  private static final Duration PROMPTLY = Duration.ofSeconds(10);
  // Well past PROMPTLY, so that a waiter's last try before giving up cannot pass for a wake-up.
  static final Duration WAIT_LIMIT = Duration.ofSeconds(30);

  private final List<Lease> leases;

  Scenario(Lease... leases) {
    this.leases = List.of(leases);
  }

  abstract void play(List<Lock> owners) throws InterruptedException, ExecutionException;

  boolean hasShortLease() {
    return leases.stream().anyMatch(lease -> lease != Lease.LONG);
  }

  List<Lock> owners(Library library, String name) {
    List<Lock> owners = new ArrayList<>();
    for (Lease lease : leases) {
      owners.add(library.factory().newOwner(owners.size(), name, lease));
    }
    return owners;
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT).replace('_', '-');
  }

  static void expect(boolean condition, String otherwise) {
    if (!condition) {
      throw new AssertionError(otherwise);
    }
  }

  private static void takeOnceExpired(Lock lock) throws InterruptedException {
    long deadline = now() + Lease.SHORT.millis() + PROMPTLY.toMillis();
    while (!lock.tryAcquire()) {
      expect(now() < deadline, "the lock never expired");
      Thread.sleep(100);
    }
  }

  private static <T> Future<T> inBackground(Callable<T> action) {
    var task = new FutureTask<>(action);
    new Thread(task).start();
    return task;
  }

  private static boolean finishesWithin(Future<?> task, Duration limit)
      throws InterruptedException, ExecutionException {
    try {
      task.get(limit.toMillis(), TimeUnit.MILLISECONDS);
      return true;
    } catch (TimeoutException stillRunning) {
      return false;
    }
  }

  private static long now() {
    return TimeUnit.NANOSECONDS.toMillis(System.nanoTime());
  }
}
