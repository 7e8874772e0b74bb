package fusee.jvm.instrumentation;

import fusee.jvm.support.Threads;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Predicate;

/** The records of one watch, and its life from the first weaving to the restored bytecode. */
public final class Watch {
  /** {@code line} and {@code maxCalleeCount} are 0 when unused, and {@code predicate} is null. */
  public record Options(int limit, Predicate<Observation> predicate, boolean capturesStack, int line, int maxCalleeCount) {}

  /** Why a watch ended. {@code error} is what its predicate threw, or null. */
  public record End(String reason, Throwable error) {}

  /** {@code observations} are the last of those that matched, oldest first. */
  public record Snapshot(List<Observation> observations, long seenCount, long matchedCount) {}

  /** How many records back to look again for lazy seqs that the host has realized since. */
  private static final int[] STRENGTHEN_DISTANCES = {1, 16};

  final HeldValues.SeqInspector inspector;
  final int line;
  final int maxCalleeCount;
  private final boolean capturesStack;
  private final Condition condition;
  private final Runnable onEnd;
  private final long startMillis = System.currentTimeMillis();
  private final long startNanos = System.nanoTime();
  private final Map<String, LineScope> scopes = new ConcurrentHashMap<>();
  private final LongAdder seenCount = new LongAdder();
  private final AtomicReference<End> end = new AtomicReference<>();

  /** A ring buffer, whose monitor also guards {@code matchedCount}. */
  private final Observation[] observations;
  private long matchedCount;

  // Guarded by this watch's monitor, which the host's threads never take.
  private List<Subscription> subscriptions = List.of();
  private Future<?> expiry;

  /** {@code onEnd} runs once, on a thread of Fusee's, when the watch has ended by itself. */
  public Watch(Options options, HeldValues.SeqInspector inspector, Runnable onEnd) {
    this.inspector = inspector;
    this.line = options.line;
    this.maxCalleeCount = options.maxCalleeCount;
    this.capturesStack = options.capturesStack;
    this.condition = options.predicate == null ? null : new Condition(options.predicate);
    this.observations = new Observation[options.limit];
    this.onEnd = onEnd;
  }

  /** Weaves the methods of {@code replacements} in place of the current ones, unless the watch has ended. */
  public synchronized void subscribe(List<Subscription> replacements) {
    if (getEnd() == null) {
      Instrumenter.update(subscriptions, replacements);
      subscriptions = replacements;
    }
  }

  /** Sets the time from now at which the watch ends, and starts to enforce the predicate's time limit. */
  public synchronized void expireAfter(long millis) {
    if (expiry != null) {
      expiry.cancel(false);
    } else if (condition != null) {
      scheduleConditionCheck();
    }
    expiry = Threads.TIMER.schedule(() -> endInBackground("it expired", null), millis, TimeUnit.MILLISECONDS);
  }

  /** Ends the watch, if it has not ended, and returns when the original bytecode is back. */
  public synchronized void end(String reason) {
    end.compareAndSet(null, new End(reason, null));
    if (expiry != null) {
      expiry.cancel(false);
    }
    for (Observation observation : observations) {
      if (observation != null && observation.call != null) {
        observation.call.resolveStackTraces();
      }
    }
    Instrumenter.update(subscriptions, List.of());
    subscriptions = List.of();
  }

  /** Returns null while the watch is recording. */
  public End getEnd() {
    return end.get();
  }

  public Snapshot takeSnapshot() {
    Observation[] ring;
    long count;
    synchronized (observations) {
      ring = observations.clone();
      count = matchedCount;
    }
    List<Observation> kept = new ArrayList<>();
    for (long number = Math.max(0, count - ring.length); number < count; number++) {
      kept.add(ring[(int) (number % ring.length)]);
    }
    kept.forEach(observation -> observation.strengthen(inspector));
    return new Snapshot(kept, seenCount.sum(), count);
  }

  long toEpochMillis(long nanos) {
    return startMillis + (nanos - startNanos) / 1_000_000;
  }

  LineScope getScope(String text) {
    return scopes.computeIfAbsent(text, LineScope::parse);
  }

  /** Runs on the host's thread. */
  void observe(Observation observation, ThreadState state) {
    if (getEnd() != null) {
      return;
    }
    seenCount.increment();
    if (condition != null && !matches(observation, state)) {
      return;
    }
    if (capturesStack) {
      observation.getStack();
    }
    observation.strengthen(inspector);
    long number;
    synchronized (observations) {
      number = matchedCount++;
      observations[(int) (number % observations.length)] = observation;
    }
    for (int distance : STRENGTHEN_DISTANCES) {
      Observation earlier = number < distance ? null : observations[(int) ((number - distance) % observations.length)];
      if (earlier != null) {
        earlier.strengthen(inspector);
      }
    }
  }

  private boolean matches(Observation observation, ThreadState state) {
    try {
      return condition.test(observation, state);
    } catch (Throwable error) {
      if (endInBackground("its :when predicate threw", error) && error instanceof InterruptedException) {
        // The time limit ends the watch before it interrupts, so this interrupt was the host's.
        Thread.currentThread().interrupt();
      }
      return false;
    }
  }

  private void scheduleConditionCheck() {
    Threads.TIMER.schedule(this::checkCondition, Condition.CHECK_INTERVAL_MILLIS, TimeUnit.MILLISECONDS);
  }

  private void checkCondition() {
    String reason = "its :when predicate ran for more than " + Condition.TIME_LIMIT_MILLIS + " ms";
    if (condition.interruptOverdueRuns(() -> endInBackground(reason, null)) || getEnd() == null) {
      scheduleConditionCheck();
    }
  }

  /** Returns whether this call ended the watch. Neither the host's thread nor the timer waits for a retransformation. */
  private boolean endInBackground(String reason, Throwable error) {
    boolean isFirst = end.compareAndSet(null, new End(reason, error));
    if (isFirst) {
      Threads.startDaemon("fusee-unwatch", () -> {
        end(reason);
        onEnd.run();
      });
    }
    return isFirst;
  }
}
