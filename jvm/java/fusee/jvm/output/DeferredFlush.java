package fusee.jvm.output;

import fusee.jvm.natives.Library;
import fusee.jvm.support.Threads;
import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;

/** Coalesces the flushes of the host's stdout while an eval prints in a loop. A system call for each line is most of that cost. */
public final class DeferredFlush {
  private static final long DELAY_NANOS = 50_000_000;
  private static final AtomicReference<Thread> WRITER = new AtomicReference<>();
  /** Null unless stdout has the JDK's own buffer, which is thread-safe and gives a flush no other meaning. */
  private static volatile OutputStream buffer;

  static {
    Runtime.getRuntime().addShutdownHook(new Thread(() -> setDestination(null), "fusee-shutdown-flush"));
  }

  private DeferredFlush() {}

  /** {@code destination} is stdout's, or null to defer nothing from now on. */
  static void setDestination(OutputStream destination) {
    OutputStream previous = buffer;
    buffer = destination != null && destination.getClass() == BufferedOutputStream.class ? destination : null;
    flushIfDeferred(previous);
  }

  /** Defers the flushes of the calling thread by at most {@link #DELAY_NANOS}. */
  static void deferFlushes() {
    if (buffer == null || !WRITER.compareAndSet(null, Thread.currentThread())) {
      return;
    }
    try {
      Threads.startDaemon("fusee-flush", () -> {
        LockSupport.parkNanos(DELAY_NANOS);
        flushDeferred();
      });
    } catch (OutOfMemoryError noThread) {
      flushDeferred();
    }
  }

  static boolean isDeferred(OutputStream destination) {
    return WRITER.get() == Thread.currentThread() && destination == buffer;
  }

  /** Keeps stderr from overtaking stdout. */
  static void beforeWrite(OutputStream destination) {
    if (WRITER.get() != null && destination != buffer) {
      flushDeferred();
    }
  }

  public static void flushDeferred() {
    flushIfDeferred(buffer);
  }

  private static void flushIfDeferred(OutputStream destination) {
    try {
      if (WRITER.getAndSet(null) != null && destination != null) {
        destination.flush();
      }
    } catch (IOException error) {
      Library.logWarning("cannot flush stdout: " + error);
    }
  }
}
