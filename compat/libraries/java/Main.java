import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * The driver for Redisson, Spring Integration and ShedLock. It runs every scenario on every
 * library, each on a lock of its own.
 */
final class Main {
  public static void main(String[] arguments) {
    boolean passed = false;
    try {
      passed = runAll(Server.fromEnvironment());
    } catch (Throwable error) {
      error.printStackTrace();
    }
    // The clients' threads would keep the process alive.
    System.exit(passed ? 0 : 1);
  }

  private static boolean runAll(Server server) throws Exception {
    Map<String, Library> libraries = new TreeMap<>();
    libraries.putAll(RedissonLibraries.connect(server));
    libraries.putAll(SpringLock.libraries(server));
    libraries.putAll(ShedLock.libraries(server));

    // Every owner is made before any lease starts, so that start-up takes nothing out of one.
    // The scenarios with long leases go first: they keep the processor busy, and load the classes.
    List<Callable<Boolean>> first = new ArrayList<>();
    List<Callable<Boolean>> second = new ArrayList<>();
    for (var library : libraries.entrySet()) {
      for (Scenario scenario : Scenario.values()) {
        String subject = library.getKey() + " " + scenario;
        String lacking = library.getValue().lacking().get(scenario);
        if (lacking != null) {
          System.out.println(subject + " n/a " + lacking);
          continue;
        }
        List<Lock> owners = scenario.owners(library.getValue(), library.getKey() + "-" + scenario);
        (scenario.hasShortLease() ? second : first).add(() -> run(subject, scenario, owners));
      }
    }

    boolean passed = true;
    for (var runs : List.of(first, second)) {
      for (Future<Boolean> run : Executors.newCachedThreadPool().invokeAll(runs)) {
        passed &= run.get();
      }
    }
    return passed;
  }

  private static boolean run(String subject, Scenario scenario, List<Lock> owners) {
    try {
      scenario.play(owners);
      System.out.println(subject + " ok");
      return true;
    } catch (Exception | AssertionError error) {
      new AssertionError(subject, error).printStackTrace();
      String causes =
          Stream.iterate(error, Objects::nonNull, Throwable::getCause)
              .map(Throwable::toString)
              .collect(Collectors.joining(", caused by "));
      System.out.println(subject + " failed " + causes.replace('\n', ' '));
      return false;
    }
  }
}
