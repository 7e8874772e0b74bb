package fusee.jvm.task;

import fusee.jvm.support.PrivateFields;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.function.Supplier;

/** The task state of one thread. */
public final class TaskContext {
  private static final ThreadLocal<TaskContext> CURRENT = ThreadLocal.withInitial(TaskContext::new);
  private static volatile TaskOwner hostOwner;
  private static volatile Supplier<? extends TaskOwner> ownerFinder;

  TaskExecution execution;
  /** The parent of any task that this thread starts. */
  Task task;
  /** Set inside {@code compel}. */
  Object compelToken;
  /** Waiters resume only after the whole cascade, so they see every cleanup that it started. */
  final List<CountDownLatch> latchesToRelease = new ArrayList<>(0);
  /** The steps that are queued while another one is running. */
  private ArrayDeque<Runnable> queuedSteps;

  private TaskContext() {}

  /** {@code host} owns the tasks that host code starts; {@code finder} returns the calling thread's owner, or null. */
  public static void configure(TaskOwner host, Supplier<? extends TaskOwner> finder) {
    hostOwner = host;
    ownerFinder = finder;
  }

  /** Returns the execution that the calling thread is in, or null. */
  public static TaskExecution findExecution() {
    return getCurrent().execution;
  }

  /** Returns the execution that {@code thread} is in, or null. It modifies no thread-local. */
  public static TaskExecution readExecution(Thread thread) {
    TaskContext context = PrivateFields.readThreadLocal(thread, CURRENT);
    return context == null ? null : context.execution;
  }

  static TaskContext getCurrent() {
    return CURRENT.get();
  }

  static TaskOwner getHostOwner() {
    return hostOwner;
  }

  static TaskOwner findOwner() {
    return ownerFinder.get();
  }

  /**
   * Runs a step of a cascade, from a queue so that a chain of any length fits on the stack. The
   * library never stops a thread that has this frame.
   */
  static void propagate(Runnable step) {
    TaskContext context = getCurrent();
    if (context.queuedSteps != null) {
      context.queuedSteps.addLast(step);
      return;
    }
    context.queuedSteps = new ArrayDeque<>(4);
    try {
      for (Runnable next = step; next != null; next = context.queuedSteps.pollFirst()) {
        next.run();
      }
    } finally {
      context.queuedSteps = null;
      context.latchesToRelease.forEach(CountDownLatch::countDown);
      context.latchesToRelease.clear();
    }
  }
}
