package fusee.jvm.profiling;

import fusee.jvm.inspection.ThreadDump;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;

/** Finds the waits that span a whole recording. JFR reports a wait only when it ends. */
final class LockWaits {
  /** A thread that is parked on anything else, such as a condition or a future, is idle. */
  private static final Pattern LOCK_CLASS = Pattern.compile("java\\.util\\.concurrent\\.(locks\\.(Reentrant|Stamped)|Semaphore)");

  private final Map<Long, ThreadDump.ThreadState> initialWaits = listWaits();

  static boolean isLockClass(String className) {
    return LOCK_CLASS.matcher(className).lookingAt();
  }

  /** Records that the thread's wait ended, so that JFR has reported it. */
  void markReported(long threadId) {
    initialWaits.remove(threadId);
  }

  /** Returns a sample for each thread that has been blocked on one lock from the start until {@code finalWaits}. */
  List<Sample> listUnreported(Map<Long, ThreadDump.ThreadState> finalWaits, long durationMicros) {
    return initialWaits.values().stream()
        .filter(wait -> finalWaits.containsKey(wait.id()) && wait.lock().equals(finalWaits.get(wait.id()).lock()))
        .map(wait -> new Sample(wait.id(), wait.name(), convertStack(wait.stack()), false, durationMicros, wait.lock().split("@")[0]))
        .toList();
  }

  static Map<Long, ThreadDump.ThreadState> listWaits() {
    Map<Long, ThreadDump.ThreadState> waits = new HashMap<>();
    for (ThreadDump.ThreadState thread : ThreadDump.capture()) {
      if (thread.lock() != null && (thread.state() == Thread.State.BLOCKED || isLockClass(thread.lock()))) {
        waits.put(thread.id(), thread);
      }
    }
    return waits;
  }

  private static List<Sample.Frame> convertStack(StackTraceElement[] stack) {
    return Arrays.stream(stack)
        .map(frame -> new Sample.Frame(frame.getClassName(), frame.getMethodName(), frame.getLineNumber(), Sample.Execution.INTERPRETED))
        .toList();
  }
}
