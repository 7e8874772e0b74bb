package fusee.jvm.evaluation;

import fusee.jvm.support.PrivateFields;
import fusee.jvm.task.StopError;
import fusee.jvm.task.TaskContext;
import fusee.jvm.task.TaskExecution;
import java.lang.reflect.Field;
import java.util.concurrent.atomic.AtomicInteger;

/** A thread of the {@link EvaluationPool}. */
final class WorkerThread extends Thread {
  private static final AtomicInteger COUNT = new AtomicInteger();
  /** From JDK 19, the daemon flag is in this field's value and not in the thread. */
  private static final Field HOLDER = Runtime.version().feature() < 19 ? null : PrivateFields.find(Thread.class, "holder");
  private static final Field DAEMON = PrivateFields.find(HOLDER == null ? Thread.class : HOLDER.getType(), "daemon");

  WorkerThread(Runnable body) {
    super(null, body, "fusee-worker-" + COUNT.incrementAndGet(), 0, false);
    setDaemon(true);
  }

  @Override
  public void run() {
    try {
      super.run();
    } catch (StopError lateStop) {
      // The host's uncaught exception handler must not see it.
    }
  }

  /**
   * The JVM counts a thread as a daemon or not when it starts, so this only changes what new threads
   * inherit. The flag must be true again when the thread ends.
   */
  void setDaemonFlag(boolean isDaemon) {
    PrivateFields.write(DAEMON, HOLDER == null ? this : PrivateFields.read(HOLDER, this), isDaemon);
  }

  /**
   * A wait can end by itself just as a cancel interrupts it, which leaves the flag set. A file
   * channel that saw the flag would close permanently, for the host too.
   */
  @Override
  public boolean isInterrupted() {
    return super.isInterrupted() && !(this == currentThread() && isCancelledInFileChannel());
  }

  private static boolean isCancelledInFileChannel() {
    TaskExecution execution = TaskContext.findExecution();
    return execution != null
        && execution.isStopping
        && StackWalker.getInstance().walk(frames -> frames.anyMatch(frame -> frame.getClassName().endsWith("FileChannelImpl")));
  }
}
