package fusee.jvm.natives;

/** Reports to the registry what completed evals still hold. The implementations are in src/runtime/guards/retention.rs. */
public final class Retention {
  private Retention() {}

  /** An evaluation with a positive {@code count} is not evicted. */
  public static native void setOutlivingCount(long id, int count);

  /** Adds a line to the next footer of the session that owns {@code id}, even if its result was delivered. */
  public static native void announce(long id, String line);

  /** Evicts every delivered result, and returns their ids. */
  public static native long[] releaseDeliveredResults();

  public static native void markLiveValueDropped(long id);
}
