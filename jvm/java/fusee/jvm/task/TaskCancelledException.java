package fusee.jvm.task;

import java.util.concurrent.CancellationException;

/** The outcome of a cancelled task. It names the origin of the cancellation. */
public final class TaskCancelledException extends CancellationException {
  private static final long serialVersionUID = 1;

  public TaskCancelledException(String message) {
    super(message);
  }

  @Override
  public Throwable fillInStackTrace() {
    return this;
  }
}
