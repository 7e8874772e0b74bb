package fusee.jvm.profiling;

import fusee.jvm.evaluation.Attribution;
import fusee.jvm.evaluation.Evaluation;
import fusee.jvm.inspection.Inspector;
import fusee.jvm.inspection.ThreadDump;
import fusee.jvm.support.LiveThreads;
import fusee.jvm.support.RequestException;
import fusee.jvm.support.Threads;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;

/**
 * One profile. JFR runs on a thread of its own, because the interrupt that cancels an evaluation
 * would close the files that JFR shares with the host's recordings.
 */
public final class Profiler implements AutoCloseable {
  public static final long MAX_DURATION_MILLIS = TimeUnit.MINUTES.toMillis(10);
  private static final long MAX_UNANNOUNCED_DELAY_NANOS = TimeUnit.SECONDS.toNanos(1);
  private static final String THREAD_NAME = "fusee-profiler";

  /** {@code profile} is the {@code Profile} of src/runtime/profiling/aggregate.rs. */
  public record Result(Object profile, long sampleCount, long durationMillis, List<String> remarks) {}

  private final ProfileKind kind;
  /** Null to profile the whole JVM. */
  private final Object function;
  /** A sample has only the name of a class. Of several classes with that name, it is credited to the one in this list. */
  private final List<Class<?>> currentClasses;
  private final long creationNanos = System.nanoTime();
  private final Thread caller = Thread.currentThread();
  private final Evaluation evaluation = Evaluation.getCurrent();
  private final CountDownLatch started = new CountDownLatch(1);
  private final CountDownLatch ended = new CountDownLatch(1);
  private final CompletableFuture<Result> result = new CompletableFuture<>();
  private final List<String> remarks = new ArrayList<>();
  private final SampleTable table = new SampleTable();
  private long otherThreadSampleCount;

  /** If {@code function} is not null, the profile covers only the calling thread and its evaluation's other threads. */
  public Profiler(ProfileKind kind, Object function, List<Class<?>> currentClasses) {
    if (ModuleLayer.boot().findModule("jdk.jfr").isEmpty()) {
      throw new RequestException("Profiling needs the module jdk.jfr, which this JVM lacks. (__r/threads) shows the busy threads without it.");
    }
    this.kind = kind;
    this.function = function;
    this.currentClasses = currentClasses;
  }

  /** Returns once samples are being recorded. */
  public void start() throws Throwable {
    Threads.startDaemon(THREAD_NAME, this::run);
    started.await();
    if (result.isDone()) {
      finish();
    }
  }

  public Result finish() throws Throwable {
    ended.countDown();
    try {
      return result.get();
    } catch (ExecutionException failure) {
      throw failure.getCause();
    }
  }

  /** Discards the recording, unless it has finished. */
  @Override
  public void close() {
    result.cancel(false);
    ended.countDown();
  }

  static boolean isProfilerThread(String threadName) {
    return threadName.equals(THREAD_NAME) || threadName.startsWith("JFR ");
  }

  private void run() {
    try {
      if (kind == ProfileKind.CPU) {
        Recompiler.prepare(function, currentClasses, remarks::add, this::throwIfClosed);
      }
      result.complete(record());
    } catch (Throwable error) {
      result.completeExceptionally(error);
    } finally {
      started.countDown();
    }
  }

  private Result record() throws Throwable {
    throwIfClosed();
    long durationNanos;
    try (FlightRecording recording = new FlightRecording(kind)) {
      recording.start();
      long startNanos = System.nanoTime();
      if (function == null && startNanos - creationNanos > MAX_UNANNOUNCED_DELAY_NANOS) {
        remarks.add("sampling began " + (startNanos - creationNanos) / 1_000_000 + " ms after the call, to start JFR and prepare hot code; "
            + "if the load had ended by then, profile again");
      }
      LockWaits lockWaits = kind == ProfileKind.LOCKS ? new LockWaits() : null;
      started.countDown();
      if (!ended.await(MAX_DURATION_MILLIS, TimeUnit.MILLISECONDS) && function != null) {
        remarks.add("only the first " + MAX_DURATION_MILLIS + " ms of the call were recorded");
      }
      throwIfClosed();
      durationNanos = System.nanoTime() - startNanos;
      Map<Long, ThreadDump.ThreadState> finalWaits = lockWaits == null ? null : LockWaits.listWaits();
      Set<Long> ownThreadIds = function == null ? null : findOwnThreadIds();
      recording.stopAndRead(sample -> {
        addSample(sample, ownThreadIds);
        if (lockWaits != null) {
          lockWaits.markReported(sample.threadId());
        }
      });
      if (lockWaits != null) {
        lockWaits.listUnreported(finalWaits, durationNanos / 1000).forEach(sample -> addSample(sample, ownThreadIds));
      }
    }
    if (otherThreadSampleCount > 0) {
      remarks.add(otherThreadSampleCount + " samples of other threads are left out; pass milliseconds to profile the whole JVM");
    }
    if (table.getTruncatedCount() > 0) {
      remarks.add(table.getTruncatedCount() + " samples lack their outermost frames, so the :total of those callers is too low");
    }
    Object profile = table.aggregate(Inspector.indexLoadedClasses(currentClasses));
    return new Result(profile, table.getSampleCount(), durationNanos / 1_000_000, remarks);
  }

  private void addSample(Sample sample, Set<Long> ownThreadIds) {
    throwIfClosed();
    if (isProfilerThread(sample.threadName())) {
      return;
    }
    // The threads of tasks may have ended by now, so they are known by name.
    if (ownThreadIds == null || ownThreadIds.contains(sample.threadId()) || sample.threadName().matches("fusee-(task|cpu)-.*")) {
      table.add(sample);
    } else {
      otherThreadSampleCount++;
    }
  }

  private Set<Long> findOwnThreadIds() {
    Set<Long> ids = new HashSet<>(Set.of(caller.getId()));
    for (Thread thread : LiveThreads.listAll()) {
      if (evaluation != null && (Attribution.readCredited(thread) == evaluation || Attribution.readBinding(thread) == evaluation)) {
        ids.add(thread.getId());
      }
    }
    return ids;
  }

  private void throwIfClosed() {
    if (result.isCancelled()) {
      throw new CancellationException();
    }
  }
}
