package fusee.jvm.inspection;

import fusee.jvm.task.Task;
import fusee.jvm.task.TaskCancelledException;

/** Ends a long analysis promptly: the canceller does not stop a thread that is in Fusee's own code. */
public final class Cancellation {
  private Cancellation() {}

  public static void throwIfCancelled() {
    Task task = Task.getCurrent();
    if (Thread.currentThread().isInterrupted() || (task != null && task.getState() != Task.State.RUNNING)) {
      throw new TaskCancelledException("the analysis was cancelled");
    }
  }
}
