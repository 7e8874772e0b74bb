package fusee.jvm.task;

/** Thrown into a thread to stop it. It is an Error so that {@code (catch Exception …)} does not catch it. */
public final class StopError extends Error {
  private static final long serialVersionUID = 1;

  public StopError() {
    this("cancelled through Fusee");
  }

  public StopError(String message) {
    super(message, null, false, false);
  }
}
