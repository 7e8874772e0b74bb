package fusee.jvm.printing;

import fusee.jvm.support.JdkAccess;
import fusee.jvm.support.PrivateFields;
import java.lang.reflect.Field;
import java.util.concurrent.FutureTask;

/**
 * Reads the failure of a Clojure future. {@code get} would wrap it in an {@code ExecutionException},
 * whose constructor calls its {@code toString}, which for an ExceptionInfo prints all of its data.
 */
public final class FutureFailure {
  private static final Field STATE = PrivateFields.find(FutureTask.class, "state");
  private static final Field OUTCOME = PrivateFields.find(FutureTask.class, "outcome");
  private static final Object COMPLETING = PrivateFields.read(PrivateFields.find(FutureTask.class, "COMPLETING"), null);
  private static final Object EXCEPTIONAL = PrivateFields.read(PrivateFields.find(FutureTask.class, "EXCEPTIONAL"), null);

  private FutureFailure() {}

  /** Returns what the body of {@code future}, which wraps a {@link FutureTask}, has thrown, or null. */
  public static Throwable find(Object future) {
    for (Field field : JdkAccess.getReferenceFields(future.getClass())) {
      if (PrivateFields.read(field, future) instanceof FutureTask<?> task) {
        // A task counts as done just before it stores its outcome.
        while (COMPLETING.equals(PrivateFields.read(STATE, task))) {
          Thread.yield();
        }
        return EXCEPTIONAL.equals(PrivateFields.read(STATE, task)) ? (Throwable) PrivateFields.read(OUTCOME, task) : null;
      }
    }
    return null;
  }
}
