package fusee.jvm.guard;

import fusee.jvm.evaluation.Evaluation;
import fusee.jvm.evaluation.HeapUsage;
import fusee.jvm.evaluation.OutlivingWork;
import fusee.jvm.evaluation.Ownership;
import fusee.jvm.evaluation.RetainedOriginals;
import fusee.jvm.evaluation.RetainedResults;
import fusee.jvm.evaluation.ThrowSafety;
import fusee.jvm.natives.Retention;
import fusee.jvm.support.RequestException;
import fusee.jvm.task.StopError;
import fusee.jvm.task.TaskContext;
import fusee.jvm.task.TaskExecution;
import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** Stops an eval that is filling the heap. src/runtime/guards/heap samples the allocations and decides. */
final class HeapGuard {
  private static final String HINT = "Bound the work, as with (take n …), or reduce over it without keeping it. "
      + "If it stored the data in a var, that memory is still in use: (__r/find-largest-vars) names the var.";
  private static final Runtime RUNTIME = Runtime.getRuntime();
  private static final long COLLECTION_TIMEOUT_NANOS = TimeUnit.SECONDS.toNanos(10);
  private static final long RECLAIM_NANOS = TimeUnit.MILLISECONDS.toNanos(30);
  private static final int FILLER_BYTES = 8 * 1024;
  /** Code is held as a string, as forms and as class constants, at up to two bytes a character. */
  private static final long HEAP_BYTES_PER_CODE_BYTE = 8;
  private static final int LARGE_CODE_BYTES = 64 * 1024;

  /** {@code evaluation} is null if it has been evicted. */
  private record Offender(long id, Evaluation evaluation, String evidence) {}

  /** Only the guard's thread uses it. */
  private static final List<Offender> OFFENDERS = new ArrayList<>();
  /** Keeps the compiler from eliminating the allocations of {@link #provokeCollection}. */
  private static volatile Object filler;
  private static String jvmArguments;

  private HeapGuard() {}

  static void start() {
    if (jvmArguments == null) {
      jvmArguments = readJvmArguments();
      // Initializes the classes that the allocation callback uses.
      findOwnerId();
      ThrowSafety.canThrow(new Throwable().getStackTrace(), HeapGuard.class, 0, false);
      isAlive(createSample(OFFENDERS));
    }
    if (!startSampling(RUNTIME.maxMemory(), HeapUsage.getUsedBytes(), jvmArguments)) {
      Evaluation.listRunning().forEach(evaluation -> evaluation.addNote(
          "note — the heap guard is off, because another agent is sampling allocations · an eval can now exhaust the heap"));
    }
  }

  /** The next sample of an eval's work calls {@link #requestCheck}. */
  static void suspend() {
    suspendTracking();
  }

  static void stop() {
    stopSampling();
  }

  /** A failed allocation would end a host that runs with -XX:+ExitOnOutOfMemoryError. */
  static void requireHeapFor(int codeLength) {
    long requiredBytes = codeLength * HEAP_BYTES_PER_CODE_BYTE;
    if (codeLength < LARGE_CODE_BYTES || HeapUsage.getFreeBytes() >= requiredBytes) {
      return;
    }
    collectGarbage();
    if (HeapUsage.getFreeBytes() < requiredBytes) {
      throw new RequestException("Nothing ran: the heap is too full for " + codeLength + " bytes of code. It has "
          + (HeapUsage.getFreeBytes() >> 10) + " KiB free and needs " + (requiredBytes >> 10) + " KiB. Send less code, or free memory first.");
    }
  }

  /** Measures the heap if that is due, and stops the offenders. Returns whether an eval has allocated recently. */
  static boolean check() {
    try {
      long[] runningIds = Evaluation.listRunning().stream().mapToLong(Evaluation::getId).toArray();
      boolean hasRecentSamples = retainEvaluations(runningIds, OutlivingWork.listIds());
      while (beginMeasurement()) {
        if (collectAndTestPressure() && (RetainedResults.releaseDelivered() | RetainedOriginals.expireLarge())) {
          collectAndTestPressure();
          RetainedOriginals.renewSurvivors();
        }
        endMeasurement();
      }
      return hasRecentSamples;
    } catch (RuntimeException | Error error) {
      resumeThreads();
      throw error;
    } finally {
      // After the threads have resumed, because a paused one may hold the lock of a task.
      OFFENDERS.forEach(HeapGuard::stopOffender);
      OFFENDERS.clear();
    }
  }

  private static boolean collectAndTestPressure() {
    beginCollection();
    collectGarbage();
    return isUnderPressure();
  }

  private static void collectGarbage() {
    // Only Shenandoah clears all soft references in a requested collection. While results are held
    // strongly, they cannot yield to an allocation of the host's.
    Object results = jvmArguments.contains("+UseShenandoahGC") ? RetainedResults.listLiveValues() : null;
    WeakReference<Object> canary = new WeakReference<>(new Object());
    forceCollection();
    if (!canary.refersTo(null)) {
      // The first cycle compacts the heap. The second leaves only whole regions of filler to reclaim.
      provokeCollection();
      provokeCollection();
      LockSupport.parkNanos(RECLAIM_NANOS);
    }
    Reference.reachabilityFence(results);
  }

  /** Allocates garbage until a cycle has marked the heap, for Shenandoah under -XX:+DisableExplicitGC. */
  private static void provokeCollection() {
    WeakReference<Object> canary = new WeakReference<>(new Object());
    long deadline = System.nanoTime() + COLLECTION_TIMEOUT_NANOS;
    while (!canary.refersTo(null) && System.nanoTime() - deadline < 0) {
      for (long bytes = 0; bytes < RUNTIME.maxMemory() / 1024; bytes += FILLER_BYTES) {
        filler = new byte[FILLER_BYTES];
      }
      LockSupport.parkNanos(500_000);
    }
    filler = null;
  }

  private static void stopOffender(Offender offender) {
    Evaluation evaluation = offender.evaluation();
    if (evaluation == null || !evaluation.stopForHeapGuard()) {
      Retention.announce(offender.id(), "stopped — its work was filling the heap: " + offender.evidence() + " · " + HINT);
    }
  }

  /** Called by the library, while the threads of evals are paused. */
  static void addOffender(long id, String evidence) {
    Evaluation evaluation = Evaluation.findById(id);
    if (evaluation != null) {
      evaluation.setHeapFailure("Fusee stopped this eval because it was filling the heap: " + evidence + ". " + HINT);
    }
    OFFENDERS.add(new Offender(id, evaluation, evidence));
    Ownership.prepareAgentsForStop(id);
  }

  /** Unlike a test of a weak JNI reference under -Xcheck:jni, this does not make a concurrent collector keep the object. */
  static boolean isAlive(Object sample) {
    return !((Reference<?>) sample).refersTo(null);
  }

  // The allocation callback calls the next four methods, on any thread and in the middle of any
  // operation. They must not take a lock or modify a thread-local.

  static Object createSample(Object allocated) {
    return new WeakReference<>(allocated);
  }

  static long findOwnerId() {
    return Ownership.findGuardedIdOfCurrentThread();
  }

  static void requestCheck() {
    Guards.requestCheck();
  }

  static void stopCurrentThread(long id, boolean isAnywhere) {
    Thread thread = Thread.currentThread();
    StackTraceElement[] frames = new Throwable().getStackTrace();
    boolean isSafe = ThrowSafety.canThrow(frames, HeapGuard.class, id, false);
    if (isSafe || (isAnywhere && ThrowSafety.canThrow(frames, HeapGuard.class, id, true))) {
      Evaluation evaluation = Evaluation.findById(id);
      if (evaluation != null && !isSafe) {
        evaluation.reportUnsafeStop();
      }
      if (TaskContext.readExecution(thread) == null) {
        TaskExecution.suppressUncaughtCancellation(thread);
      }
      throw new StopError("Fusee stopped the work of eval ".concat(Long.toString(id)).concat(" because it was filling the heap"));
    }
  }

  /** The management beans have the same list, but need a module that the host may not have. */
  private static String readJvmArguments() {
    try {
      String[] arguments = (String[]) Class.forName("jdk.internal.misc.VM").getMethod("getRuntimeArguments").invoke(null);
      // The JVM returns null, not an empty array, if it has no options.
      return arguments == null ? "" : String.join("\n", arguments);
    } catch (ReflectiveOperationException error) {
      throw new IllegalStateException("cannot read the JVM's arguments", error);
    }
  }

  private static native boolean startSampling(long capacity, long used, String jvmArguments);

  private static native void suspendTracking();

  private static native void stopSampling();

  private static native boolean retainEvaluations(long[] runningIds, long[] outlivingIds);

  private static native boolean beginMeasurement();

  private static native void beginCollection();

  private static native void forceCollection();

  private static native boolean isUnderPressure();

  private static native void endMeasurement();

  private static native void resumeThreads();
}
