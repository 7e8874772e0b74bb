package fusee.jvm.task;

import fusee.jvm.support.Threads;
import java.util.Collections;
import java.util.Map;
import java.util.WeakHashMap;
import java.util.concurrent.Callable;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CompletionStage;

/** Converts between tasks and {@link CompletionStage}s. */
public final class CompletionStages {
  /** A stage cannot drop a callback, so all followers of one source share a single relay task. */
  private static final Map<Object, Task> RELAYS = Collections.synchronizedMap(new WeakHashMap<>());

  private CompletionStages() {}

  /**
   * Returns a task with the outcome of {@code source}, whose stage {@code toStage} returns.
   * Cancelling the task calls {@code onCancel}, which may be null, and has no other effect on the source.
   */
  public static Task follow(Object source, Callable<?> toStage, Callable<?> onCancel) throws Exception {
    Task relay = RELAYS.get(source);
    Task input = relay == null ? createRelay(source, (CompletionStage<?>) toStage.call()) : relay;
    Task task = Task.createChild();
    task.listenTo(input, () -> task.copyOutcome(input));
    if (onCancel != null) {
      task.addListener(() -> {
        if (input.getState() == Task.State.RUNNING) {
          Cleanups.start(task.owner, "cancelling a foreign task", onCancel);
        }
      });
    }
    return task;
  }

  private static Task createRelay(Object source, CompletionStage<?> stage) {
    Task relay = Task.createInternal(TaskContext.getHostOwner());
    RELAYS.put(source, relay);
    stage.whenComplete((value, thrown) -> {
      Throwable cause = thrown instanceof CompletionException && thrown.getCause() != null ? thrown.getCause() : thrown;
      Task.State failureState = cause instanceof CancellationException ? Task.State.CANCELLED : Task.State.FAILED;
      RELAYS.remove(source);
      relay.settle(cause == null ? Task.State.DONE : failureState, cause == null ? value : cause);
    });
    return relay;
  }

  /** Returns a future with the outcome of {@code source}. Nothing done to the future affects the task. */
  public static CompletableFuture<Object> toFuture(Task source) {
    CompletableFuture<Object> future = new CompletableFuture<>();
    TaskOwner reader = TaskContext.findOwner();
    Runnable complete = () -> {
      Object outcome = source.take(reader);
      if (source.getState() == Task.State.DONE) {
        future.complete(outcome);
      } else {
        future.completeExceptionally((Throwable) outcome);
      }
    };
    if (source.getState() == Task.State.RUNNING) {
      // Completing the future runs its dependent stages, which are user code.
      Runnable listener = () -> Threads.CLEANUP_EXECUTOR.execute(complete);
      source.addListener(listener);
      future.whenComplete((value, thrown) -> source.removeListener(listener));
    } else {
      complete.run();
    }
    return future;
  }

  /** As {@link #toFuture}, but cancelling the future cascades to the task, unless it is an eval or compelled. */
  public static CompletableFuture<Object> toCancellingFuture(Task source) {
    CompletableFuture<Object> future = toFuture(source);
    future.whenComplete((value, thrown) -> source.cancelByCascade(null));
    return future;
  }
}
