package fusee.jvm.guard;

import fusee.jvm.evaluation.Ownership;
import fusee.jvm.support.PrivateFields;
import java.lang.reflect.Field;
import java.util.concurrent.Callable;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Keeps evals from shutting down the executors of the host's futures and agents, which cannot be restarted.
 * A wrapper of {@code shutdown-agents} misses a directly linked call, so the pool that it shuts down first is
 * guarded too. Redefining a class instead would make JDK 17 discard most of the host's compiled code.
 */
public final class ExecutorGuard {
  private static final Field MAIN_LOCK = PrivateFields.find(ThreadPoolExecutor.class, "mainLock");
  private static final Field SYNCHRONIZER = PrivateFields.find(ReentrantLock.class, "sync");
  private static final StackWalker WALKER = StackWalker.getInstance();

  private static Object guardedPool;
  private static Object originalLock;
  private static Runnable wrapperRemoval;

  /** A pool's shutdown starts by taking its lock. This one shares the state of the lock that it replaces. */
  private static final class GuardedLock extends ReentrantLock {
    private static final long serialVersionUID = 1;

    GuardedLock(Object original) {
      PrivateFields.writeFinal(SYNCHRONIZER, this, PrivateFields.read(SYNCHRONIZER, original));
    }

    @Override
    public void lock() {
      if (WALKER.walk(frames -> frames.skip(1).findFirst()).orElseThrow().getMethodName().startsWith("shutdown")) {
        checkShutdown();
      }
      super.lock();
    }
  }

  private ExecutorGuard() {}

  /** Guards the {@code executor} of futures. {@code wrapperInstallation} returns the action that removes the wrapper. */
  public static synchronized void protect(Object executor, Callable<Runnable> wrapperInstallation) throws Exception {
    if (wrapperRemoval == null) {
      wrapperRemoval = wrapperInstallation.call();
    }
    if (executor != guardedPool) {
      releasePool();
      if (executor instanceof ThreadPoolExecutor) {
        originalLock = PrivateFields.read(MAIN_LOCK, executor);
        PrivateFields.writeFinal(MAIN_LOCK, executor, new GuardedLock(originalLock));
        guardedPool = executor;
      }
    }
  }

  static synchronized void disable() {
    releasePool();
    if (wrapperRemoval != null) {
      wrapperRemoval.run();
      wrapperRemoval = null;
    }
  }

  private static void releasePool() {
    if (guardedPool != null) {
      PrivateFields.writeFinal(MAIN_LOCK, guardedPool, originalLock);
      guardedPool = null;
    }
  }

  /** Throws if the calling thread works for an eval. */
  public static void checkShutdown() {
    if (Ownership.isCurrentThreadInvolved()) {
      throw new SecurityException("Fusee blocked (shutdown-agents): it would permanently break every future, pmap and "
          + "agent in this JVM, the host's included. Remove the call; an eval does not need it.");
    }
  }
}
