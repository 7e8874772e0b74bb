package fusee.jvm.evaluation;

import fusee.jvm.natives.Retention;
import fusee.jvm.task.Task;
import java.lang.ref.Reference;
import java.lang.ref.ReferenceQueue;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;

/** Releases the live values of completed evals when the heap is needed. */
public final class RetainedResults {
  private static final long MAX_SMALL_VALUE_BYTES = 128 * 1024;
  private static final long MAX_SMALL_TOTAL_BYTES = Runtime.getRuntime().maxMemory() / 128;
  private static final ReferenceQueue<Object> CLEARED = new ReferenceQueue<>();
  private static final Queue<Evaluation> UNSIZED = new ConcurrentLinkedQueue<>();
  /** The sizes of the values that are held strongly. */
  private static final Map<Evaluation, Long> SMALL_VALUES = new HashMap<>();
  private static long smallTotalBytes;

  private RetainedResults() {}

  static void retain(Evaluation evaluation) {
    evaluation.rootTask.soften(evaluation.id, CLEARED);
    evaluation.recentTasks.soften(Evaluation.NONE.id, CLEARED);
    UNSIZED.add(evaluation);
  }

  /** The evaluation object itself may stay in the bindings of a pooled thread, so it must not hold its value. */
  static synchronized void release(Evaluation evaluation) {
    evaluation.rootTask.weaken();
    evaluation.recentTasks.weaken();
    Long bytes = SMALL_VALUES.remove(evaluation);
    smallTotalBytes -= bytes == null ? 0 : bytes;
  }

  /** The JVM clears all soft references at once, and dropping a small value would save nothing. */
  public static void protectSmallValues() {
    for (Evaluation evaluation = UNSIZED.poll(); evaluation != null; evaluation = UNSIZED.poll()) {
      Task task = Evaluation.findById(evaluation.id) == null ? null : evaluation.rootTask.get();
      if (task != null) {
        protectIfWithinBudget(evaluation, ValueSize.estimate(task.getOutcome(), MAX_SMALL_VALUE_BYTES));
      }
    }
  }

  private static synchronized void protectIfWithinBudget(Evaluation evaluation, long bytes) {
    if (bytes <= MAX_SMALL_TOTAL_BYTES - smallTotalBytes && evaluation.rootTask.strengthen()) {
      SMALL_VALUES.put(evaluation, bytes);
      smallTotalBytes += bytes;
    }
  }

  /** Evicts every delivered result. Returns whether there was one. */
  public static boolean releaseDelivered() {
    long[] ids = Retention.releaseDeliveredResults();
    for (long id : ids) {
      Evaluation.release(id);
    }
    return ids.length > 0;
  }

  /** Reports to the registry the values that the JVM has cleared to satisfy an allocation. */
  public static void reportCleared() {
    RetainedOriginals.reportCleared();
    Reference<?> cleared = CLEARED.poll();
    if (cleared != null) {
      releaseDelivered();
    }
    for (; cleared != null; cleared = CLEARED.poll()) {
      Retention.markLiveValueDropped(((RetainedReference.Soft<?>) cleared).evaluationId);
    }
  }

  /** Returns an object that keeps every retained value reachable. */
  public static Object listLiveValues() {
    List<Object> values = RetainedOriginals.listValues();
    for (Evaluation evaluation : Evaluation.listRetained()) {
      values.add(evaluation.rootTask.get());
      values.add(evaluation.recentTasks.get());
    }
    return values;
  }
}
