package fusee.jvm.evaluation;

import fusee.jvm.support.PrivateFields;
import java.lang.reflect.Field;
import java.util.concurrent.FutureTask;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.locks.LockSupport;

/**
 * Observes the executor of Clojure's futures. A future that has been handed to an idle thread is
 * invisible to every public API until that thread is scheduled, so this reads the stack of waiting
 * threads inside the executor's {@code SynchronousQueue}.
 */
final class FuturePool {
  private static final String THREAD_NAME_PREFIX = "clojure-agent-send-off-pool-";
  private static final Field TRANSFERER = PrivateFields.find(SynchronousQueue.class, "transferer");
  private static final Class<?> TRANSFERER_CLASS = PrivateFields.read(TRANSFERER, new SynchronousQueue<>()).getClass();
  private static final Field HEAD = PrivateFields.find(TRANSFERER_CLASS, "head");
  private static final Field NEXT = PrivateFields.find(HEAD.getType(), "next");
  private static final Field WAITER = PrivateFields.find(HEAD.getType(), "waiter");
  private static final Field RUNNER = PrivateFields.find(FutureTask.class, "runner");

  private FuturePool() {}

  static boolean isRunner(Thread thread, FutureTask<?> future) {
    return PrivateFields.read(RUNNER, future) == thread;
  }

  /** Returns a number that changes when an idle thread receives a future, or a future completes. */
  static long getActivityStamp() {
    if (Attribution.findFutureExecutor() instanceof ThreadPoolExecutor pool && pool.getQueue() instanceof SynchronousQueue<?> queue) {
      Object transferer = PrivateFields.read(TRANSFERER, queue);
      Object head = TRANSFERER_CLASS.isInstance(transferer) ? PrivateFields.read(HEAD, transferer) : null;
      return (pool.getCompletedTaskCount() << 32) + System.identityHashCode(head);
    }
    return 0;
  }

  static boolean contains(Thread thread) {
    return thread.getName().startsWith(THREAD_NAME_PREFIX);
  }

  /** Whether {@code thread} is parked in the queue, which it also is just after it has received a future. */
  static boolean isPolling(Thread thread) {
    return TRANSFERER_CLASS.isInstance(LockSupport.getBlocker(thread));
  }

  /** Whether {@code thread} is parked in the queue and has received nothing. */
  static boolean isIdle(Thread thread) {
    Object transferer = LockSupport.getBlocker(thread);
    Object node = TRANSFERER_CLASS.isInstance(transferer) ? PrivateFields.read(HEAD, transferer) : null;
    while (node != null && PrivateFields.read(WAITER, node) != thread) {
      Object next = PrivateFields.read(NEXT, node);
      node = next == node ? null : next;
    }
    return node != null;
  }
}
