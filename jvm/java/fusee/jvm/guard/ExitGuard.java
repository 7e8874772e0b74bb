package fusee.jvm.guard;

import fusee.jvm.evaluation.Ownership;
import java.util.concurrent.FutureTask;

/** Keeps the threads of an eval from ending the JVM. The natives are in src/runtime/guards/exit.rs. */
final class ExitGuard implements Runnable {
  private static boolean isRebound;

  private ExitGuard() {}

  static void enable() {
    if (!isRebound) {
      // The JVM warns on stdout when one of its natives is rebound, unless a JDK class is the caller.
      new FutureTask<>(new ExitGuard(), null).run();
      isRebound = true;
    }
    setEnabled(true);
  }

  static void disable() {
    setEnabled(false);
  }

  /** Rebinds {@code Shutdown.beforeHalt}, so that it calls {@link #isExitAllowed} while the guard is enabled. */
  @Override
  public native void run();

  static boolean isExitAllowed() {
    return !Ownership.isCurrentThreadInvolved();
  }

  private static native void setEnabled(boolean isEnabled);
}
