package fusee.jvm.task;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** The children of a cancelled execution that keep running, because a lazy seq may be waiting on them. */
final class DeferredCancellations {
  private record Cancellation(Task task, Object originToken, long number) {}

  private final Map<Task, Cancellation> cancellations = new LinkedHashMap<>(0);
  private final TaskExecution execution;
  private boolean isClosed;

  DeferredCancellations(TaskExecution execution) {
    this.execution = execution;
  }

  /** Returns false if the execution has ended. */
  boolean add(Task task, Object originToken) {
    synchronized (this) {
      if (isClosed) {
        return false;
      }
      cancellations.put(task, new Cancellation(task, originToken, ++execution.deferredCount));
    }
    task.addListener(() -> remove(task));
    return true;
  }

  /** Cancels the first {@code count} tasks that were added. Later ones may belong to another lazy seq. */
  void cancelFirst(long count) {
    List<Cancellation> due;
    synchronized (this) {
      due = new ArrayList<>(cancellations.values());
    }
    due.removeIf(cancellation -> cancellation.number > count);
    TaskContext.propagate(() -> due.forEach(cancellation -> cancellation.task.cancelByCascade(cancellation.originToken)));
  }

  /** Cancels every task, and accepts no more. */
  void close() {
    synchronized (this) {
      isClosed = true;
    }
    cancelFirst(Long.MAX_VALUE);
  }

  private synchronized void remove(Task task) {
    cancellations.remove(task);
  }
}
