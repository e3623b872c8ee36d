import java.time.Duration;

/** How long a lock lasts if nobody releases it. */
enum Lease {
  SHORT(3),
  /** As short, but a library that renews in the background should do so. */
  RENEWED(3),
  /** Longer than any wait, so that only a release can let a waiter in. */
  LONG(60);

  final Duration length;

  Lease(int seconds) {
    length = Duration.ofSeconds(seconds);
  }

  long millis() {
    return length.toMillis();
  }
}
