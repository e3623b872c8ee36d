import java.util.Map;

/** A kind of lock, with the reason for each scenario that it has no operation for. */
record Library(Factory factory, Map<Scenario, String> lacking) {
  interface Factory {
    /** Makes an owner. Those of one lock are numbered from zero, to below Scenario.MOST_OWNERS. */
    Lock newOwner(int number, String name, Lease lease);
  }

  Library(Factory factory) {
    this(factory, Map.of());
  }
}
