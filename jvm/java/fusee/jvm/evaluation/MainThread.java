package fusee.jvm.evaluation;

import fusee.jvm.task.TaskExecution;
import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.util.concurrent.FutureTask;
import java.util.concurrent.locks.LockSupport;

/** An eval's own thread, and what it waits for. The allocation callback uses it, so it takes no lock. */
final class MainThread {
  /** Null unless the eval is running. */
  volatile TaskExecution execution;
  private volatile Reference<FutureTask<?>> awaitedFuture = new WeakReference<>(null);

  boolean isRunning() {
    return execution != null;
  }

  /** Whether it is in a host function that waits for a thread to end. */
  boolean isJoiningInHostCode() {
    Thread main = findThread();
    return main != null && main.getState() != Thread.State.RUNNABLE && new CallStack(main.getStackTrace()).isJoiningInHostCode();
  }

  /** Whether it has waited for the future that {@code thread} is running. */
  boolean isAwaitingFutureOn(Thread thread) {
    Thread main = findThread();
    if (main != null && LockSupport.getBlocker(main) instanceof FutureTask<?> future) {
      awaitedFuture = new WeakReference<>(future);
    }
    FutureTask<?> future = awaitedFuture.get();
    return future != null && FuturePool.isRunner(thread, future);
  }

  private Thread findThread() {
    TaskExecution current = execution;
    return current == null ? null : current.thread;
  }
}
