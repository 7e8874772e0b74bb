package fusee.jvm.guard;

import fusee.jvm.evaluation.Evaluation;
import fusee.jvm.evaluation.OutlivingWork;
import fusee.jvm.evaluation.RetainedResults;
import fusee.jvm.natives.Job;
import fusee.jvm.natives.Library;
import fusee.jvm.support.HostChanges;
import fusee.jvm.support.Threads;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** Starts the guards with the first eval, and stops them after a detach. Their thread sleeps while evals have no work. */
public final class Guards {
  private static final long TICK_NANOS = TimeUnit.MILLISECONDS.toNanos(100);
  /** An agent's next eval usually comes within this time. */
  private static final long IDLE_TIMEOUT_NANOS = TimeUnit.SECONDS.toNanos(5);

  private static volatile Thread thread;
  private static volatile boolean isActive;
  private static volatile boolean isCheckRequested;
  private static boolean isAttached;
  private static long lastActivityNanos;

  private Guards() {}

  /** Runs on the worker, after the evaluation has been added to the running ones. */
  public static void onEvaluationStart(Job job) {
    attach();
    RetainedResults.reportCleared();
    HeapGuard.requireHeapFor(job.codeLength());
  }

  private static synchronized void attach() {
    if (!isAttached) {
      ExitGuard.enable();
      HostChanges.register("the exit guard and the heap guard", Guards::onDetach);
      isAttached = true;
    }
    if (thread == null) {
      thread = Threads.startDaemon("fusee-guard", Guards::run);
    }
    activate();
  }

  private static synchronized void onDetach() {
    isAttached = false;
    if (thread == null) {
      ExitGuard.disable();
      ExecutorGuard.disable();
    }
    requestCheck();
  }

  /** Takes no lock. */
  static void requestCheck() {
    isCheckRequested = true;
    LockSupport.unpark(thread);
  }

  private static synchronized void activate() {
    lastActivityNanos = System.nanoTime();
    if (!isActive) {
      HeapGuard.start();
      isActive = true;
      LockSupport.unpark(thread);
    }
  }

  private static void run() {
    for (boolean isNeeded = true; isNeeded; ) {
      Thread.interrupted();
      if (isActive) {
        LockSupport.parkNanos(TICK_NANOS);
      } else if (!isCheckRequested) {
        LockSupport.park();
      }
      try {
        isNeeded = !(isActive || isCheckRequested) || runChecks();
      } catch (OutOfMemoryError error) {
        // This thread may be all that can free the heap, so it tries again.
      }
    }
  }

  /** Returns whether the guards are still needed. Evals wait for this thread, so no error may end it. */
  private static boolean runChecks() {
    try {
      isCheckRequested = false;
      if (!isActive) {
        activate();
      }
      boolean hasRecentSamples = HeapGuard.check();
      RetainedResults.reportCleared();
      RetainedResults.protectSmallValues();
      OutlivingWork.updateIfDue();
      return !stopIfIdle(hasRecentSamples);
    } catch (RuntimeException | Error error) {
      Library.logWarning("a check of the guards failed: " + error);
      return true;
    }
  }

  private static synchronized boolean stopIfIdle(boolean hasRecentSamples) {
    if (!Evaluation.listRunning().isEmpty() || OutlivingWork.mayExist()) {
      lastActivityNanos = System.nanoTime();
      return false;
    }
    if (isAttached && (hasRecentSamples || System.nanoTime() - lastActivityNanos < IDLE_TIMEOUT_NANOS)) {
      return false;
    }
    isActive = false;
    if (isAttached) {
      HeapGuard.suspend();
    } else {
      HeapGuard.stop();
      ExitGuard.disable();
      ExecutorGuard.disable();
      thread = null;
    }
    Library.releaseArchiveMemory();
    return !isAttached;
  }
}
