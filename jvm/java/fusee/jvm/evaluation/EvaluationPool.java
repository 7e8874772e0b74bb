package fusee.jvm.evaluation;

import fusee.jvm.natives.Job;
import fusee.jvm.natives.Library;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;

/**
 * Runs evaluations on a cached pool of daemon threads. They wait on the library's queue, not an
 * executor's, so the server's thread never enters the JVM and a job needs one thread wake-up.
 */
public final class EvaluationPool {
  /** With two, a single eval never waits for a thread to start. */
  private static final int CORE_IDLE_COUNT = 2;
  private static final long IDLE_TIMEOUT_MILLIS = 5_000;
  private static final long SHUTDOWN_POLL_NANOS = 20_000_000;

  private final AtomicInteger idleCount = new AtomicInteger();
  private final Consumer<Job> onEvaluationStart;

  private EvaluationPool(Consumer<Job> onEvaluationStart) {
    this.onEvaluationStart = onEvaluationStart;
  }

  /** {@code onEvaluationStart} runs on the worker, before each evaluation. */
  public static void start(Consumer<Job> onEvaluationStart) {
    Runtime.getRuntime().addShutdownHook(new Thread(Library::endJobWaits, "fusee-shutdown"));
    new EvaluationPool(onEvaluationStart).startWorker();
  }

  private void startWorker() {
    new WorkerThread(this::serveJobs).start();
  }

  private void serveJobs() {
    idleCount.incrementAndGet();
    while (true) {
      boolean isSurplus = idleCount.get() > CORE_IDLE_COUNT;
      Job job = Library.takeJob(isSurplus ? IDLE_TIMEOUT_MILLIS : Long.MAX_VALUE);
      if (job == null && !isSurplus) {
        // The JVM is exiting, and takeJob no longer waits.
        LockSupport.parkNanos(SHUTDOWN_POLL_NANOS);
      } else if (job == null ? tryRetire() : !runJob(job)) {
        return;
      }
    }
  }

  private boolean tryRetire() {
    int count = idleCount.get();
    return count > CORE_IDLE_COUNT && idleCount.compareAndSet(count, count - 1);
  }

  /** Returns whether the calling thread can be reused. */
  private boolean runJob(Job job) {
    boolean isReusable = true;
    try {
      if (idleCount.decrementAndGet() == 0) {
        startWorker();
      }
      isReusable = runEvaluation(Evaluation.getById(job.id()), job);
    } catch (Throwable error) {
      // Nothing here allocates, because the usual cause is a full heap.
      Library.reportFailure(job.id(), "The eval failed because the JVM could not allocate memory or start a thread.");
    }
    if (isReusable) {
      idleCount.incrementAndGet();
    }
    return isReusable;
  }

  private boolean runEvaluation(Evaluation evaluation, Job job) {
    WorkerThread worker = (WorkerThread) Thread.currentThread();
    String name = worker.getName();
    KeepAlive.acquire();
    try {
      // Threads inherit the flag, and a server that an eval starts must keep the JVM alive.
      worker.setDaemonFlag(false);
      return evaluation.run(job, Library::readCode, onEvaluationStart) && name.equals(worker.getName());
    } finally {
      worker.setDaemonFlag(true);
      KeepAlive.release();
    }
  }
}
