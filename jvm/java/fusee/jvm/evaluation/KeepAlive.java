package fusee.jvm.evaluation;

import fusee.jvm.support.LiveThreads;
import java.util.concurrent.locks.LockSupport;

/** A non-daemon thread that exists while evals run, so that restarting the host's only server does not end the JVM. */
final class KeepAlive {
  /** The thread delays the JVM's exit by at most twice this interval. */
  private static final long POLL_NANOS = 25_000_000;
  /** Starting the thread takes as long as a small eval, so it waits this long for another, unless the JVM would exit. */
  private static final long IDLE_TIMEOUT_NANOS = 1_000_000_000;

  private static int holderCount;
  private static long releaseNanos;
  private static boolean hasThread;

  private KeepAlive() {}

  static synchronized void acquire() {
    if (!hasThread) {
      Thread thread = new Thread(null, KeepAlive::run, "fusee-keep-alive", 0, false);
      thread.setDaemon(false);
      thread.start();
      hasThread = true;
    }
    holderCount++;
  }

  static synchronized void release() {
    holderCount--;
    releaseNanos = System.nanoTime();
  }

  private static void run() {
    Thread hostThread = null;
    do {
      Thread.interrupted();
      LockSupport.parkNanos(POLL_NANOS);
      hostThread = hostThread != null && hostThread.isAlive() ? hostThread : findNonDaemonThread();
    } while (isNeeded(hostThread == null ? POLL_NANOS : IDLE_TIMEOUT_NANOS));
  }

  /** Returns another thread that keeps the JVM alive, or null. */
  private static Thread findNonDaemonThread() {
    try {
      for (Thread thread : LiveThreads.listPlatform()) {
        if (!thread.isDaemon() && thread != Thread.currentThread() && !(thread instanceof WorkerThread) && !thread.getName().equals("DestroyJavaVM")) {
          return thread;
        }
      }
    } catch (OutOfMemoryError error) {
      // The thread must outlast an eval that fills the heap. Null only shortens its idle timeout.
    }
    return null;
  }

  private static synchronized boolean isNeeded(long idleTimeoutNanos) {
    hasThread = holderCount > 0 || System.nanoTime() - releaseNanos < idleTimeoutNanos;
    return hasThread;
  }
}
