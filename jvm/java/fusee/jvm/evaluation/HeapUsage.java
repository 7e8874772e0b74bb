package fusee.jvm.evaluation;

/**
 * The occupancy of the heap. The heap guard's allocation callback calls this class, so it must stay in
 * a package whose frames are never stopped: see {@code is_bookkeeping} in src/runtime/cancellation.
 */
public final class HeapUsage {
  private static final Runtime RUNTIME = Runtime.getRuntime();

  private HeapUsage() {}

  /** Returns the bytes in use, including garbage. */
  public static long getUsedBytes() {
    // The heap can grow between the two reads.
    return Math.max(0, RUNTIME.totalMemory() - RUNTIME.freeMemory());
  }

  /** Returns the bytes that can be allocated without a collection, if the heap grows to its maximum. */
  public static long getFreeBytes() {
    return RUNTIME.maxMemory() - getUsedBytes();
  }
}
