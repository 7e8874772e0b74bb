package fusee.jvm.instrumentation;

import java.util.concurrent.atomic.AtomicReferenceArray;
import java.util.function.Predicate;

/**
 * Runs a watch's predicate on the host's threads, and finds a run that exceeds the time limit. Time is
 * counted in checks, not by the clock, so that a pause of the whole JVM counts as one interval.
 */
final class Condition {
  static final int CHECK_INTERVAL_MILLIS = 50;
  static final int TIME_LIMIT_MILLIS = 500;
  private static final int SLOT_COUNT = 256;

  private final Predicate<Observation> predicate;
  private final AtomicReferenceArray<Run> runs = new AtomicReferenceArray<>(SLOT_COUNT);

  private static final class Run {
    final Thread thread = Thread.currentThread();
    int checkCount;
  }

  Condition(Predicate<Observation> predicate) {
    this.predicate = predicate;
  }

  /** Returns the predicate's result, or throws what it threw. */
  boolean test(Observation observation, ThreadState state) {
    Run run = new Run();
    int slotIndex = acquireSlot(run, state);
    try {
      return predicate.test(observation);
    } finally {
      if (slotIndex >= 0 && !runs.compareAndSet(slotIndex, run, null)) {
        // `interruptOverdueRuns` took the slot. Its interrupt must not reach the host's code.
        synchronized (run) {
          Thread.interrupted();
        }
      }
    }
  }

  /** Calls {@code onOverdue} and interrupts the thread, for each run past the limit. Returns whether a run remains. */
  boolean interruptOverdueRuns(Runnable onOverdue) {
    boolean hasRun = false;
    for (int slotIndex = 0; slotIndex < SLOT_COUNT; slotIndex++) {
      Run run = runs.get(slotIndex);
      hasRun |= run != null;
      if (run != null && run.checkCount++ >= TIME_LIMIT_MILLIS / CHECK_INTERVAL_MILLIS) {
        onOverdue.run();
        synchronized (run) {
          if (runs.compareAndSet(slotIndex, run, null)) {
            run.thread.interrupt();
          }
        }
      }
    }
    return hasRun;
  }

  /** Returns -1 if every slot is taken. The runs in those slots then stand for this one. */
  private int acquireSlot(Run run, ThreadState state) {
    for (int attempt = 0; attempt < SLOT_COUNT; attempt++, state.slotIndex++) {
      int slotIndex = state.slotIndex & (SLOT_COUNT - 1);
      if (runs.compareAndSet(slotIndex, null, run)) {
        return slotIndex;
      }
    }
    return -1;
  }
}
