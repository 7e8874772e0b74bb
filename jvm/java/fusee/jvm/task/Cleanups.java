package fusee.jvm.task;

import fusee.jvm.support.Threads;
import java.util.concurrent.Callable;

/** Runs handlers that a cancel waits for, and that only {@code force} stops. */
public final class Cleanups {
  /** The task that a {@code q/finally} follows, and the task of its handler. */
  record FinallyLink(Task source, Task handler) {}

  private Cleanups() {}

  /** Runs {@code body} when {@code source} settles, even if the returned task is cancelled first. */
  public static Task addFinally(Task source, Callable<?> body) {
    Task task = Task.createChild();
    Task handler = Task.createInternal(task.owner);
    task.finallyLink = new FinallyLink(source, handler);
    task.addInput(source);
    source.addListener(() -> {
      handler.addListener(() -> {
        if (handler.getState() == Task.State.FAILED && (source.getState() == Task.State.CANCELLED || !task.copyOutcome(handler))) {
          reportFailure(handler, "a q/finally handler").addListener(() -> task.copyOutcome(source));
        } else {
          task.copyOutcome(source);
        }
      });
      Runnable start = prepare(handler, body);
      // A cancel settles a whole chain at once, and its handlers must still run in order.
      FinallyLink inner = source.finallyLink;
      if (inner != null && inner.source().getState() != Task.State.RUNNING) {
        inner.handler().addListener(start);
      } else {
        start.run();
      }
    });
    return task;
  }

  /** Runs {@code body}. If it fails, a note of the owner names it by {@code description}. */
  static void start(TaskOwner owner, String description, Callable<?> body) {
    Task handler = Task.createInternal(owner);
    handler.addListener(() -> {
      if (handler.getState() == Task.State.FAILED) {
        reportFailure(handler, description);
      }
    });
    prepare(handler, body).run();
  }

  /** Describing a throwable runs user code, so it is a cleanup too. Returns its task. */
  private static Task reportFailure(Task failed, String description) {
    Task report = Task.createInternal(failed.owner);
    prepare(report, () -> {
      failed.owner.addNote("note — " + description + " threw " + Failures.describe((Throwable) failed.getOutcome()));
      return null;
    }).run();
    return report;
  }

  /** Makes the owner wait for {@code handler} from now on, and returns the action that starts it. */
  private static Runnable prepare(Task handler, Callable<?> body) {
    TaskExecution execution = new TaskExecution(handler);
    execution.cleanupStartNanos = System.nanoTime();
    handler.owner.getStoppingExecutions().add(execution);
    return () -> Threads.CLEANUP_EXECUTOR.execute(() -> execution.run(body, handler::resolve));
  }
}
