package fusee.jvm.instrumentation;

import java.util.Arrays;

/** One record of a watch: a call that ended, a line that was reached or an exception that was created. */
public final class Observation {
  private static final String PACKAGE_PREFIX = Observation.class.getPackageName() + ".";
  private static final int MAX_FRAME_COUNT = 200;

  /** Null for a line in a closure that ran after its function had returned. */
  public final Call call;
  /** The subscription of the method that the thread was in. */
  public final Subscription subscription;
  /** Names and held values in turn, or null if no line is watched. */
  public final Object[] locals;
  public final String threadName = Thread.currentThread().getName();
  public final long epochMillis;
  public int omittedFrameCount;
  private StackTraceElement[] stack;

  Observation(Call call, Subscription subscription, Object[] locals, long epochMillis) {
    this.call = call;
    this.subscription = subscription;
    this.locals = locals;
    this.epochMillis = epochMillis;
  }

  /** Returns the innermost frames, from the woven method outwards. The first call must be on the observed thread. */
  public StackTraceElement[] getStack() {
    if (stack == null) {
      // Resolved at once: after the next retransformation, frames of the woven class would have no line.
      StackTraceElement[] frames = new Throwable().getStackTrace();
      int firstIndex = frames.length;
      while (firstIndex > 0 && !frames[firstIndex - 1].getClassName().startsWith(PACKAGE_PREFIX)) {
        firstIndex--;
      }
      omittedFrameCount = Math.max(0, frames.length - firstIndex - MAX_FRAME_COUNT);
      stack = Arrays.copyOfRange(frames, firstIndex, frames.length - omittedFrameCount);
    }
    return stack;
  }

  void strengthen(HeldValues.SeqInspector inspector) {
    if (call != null) {
      call.strengthen(inspector);
    }
    if (locals != null) {
      HeldValues.strengthenAll(locals, inspector);
    }
  }
}
