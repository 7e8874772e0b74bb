package fusee.jvm.evaluation;

import fusee.jvm.natives.Library;
import fusee.jvm.support.Threads;
import fusee.jvm.task.TaskExecution;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** Passes cancelled executions to the library until they have ended. Its thread ends with the last one. */
public final class Canceller {
  private static final long CLEANUP_TIMEOUT_NANOS = TimeUnit.SECONDS.toNanos(1);
  private static final long MAX_DELAY_MICROS = 250_000;
  private static final Set<Evaluation> CANCELLING = ConcurrentHashMap.newKeySet();
  private static volatile Thread thread;

  /** The cancelled evaluations whose futures and threads have been searched for, and whether that was with force. */
  private final Map<Evaluation, Boolean> searched = new HashMap<>();

  private Canceller() {}

  static void start(Evaluation evaluation) {
    synchronized (Canceller.class) {
      CANCELLING.add(evaluation);
      if (thread == null) {
        thread = Threads.startDaemon("fusee-canceller", new Canceller()::run);
      }
    }
    wake();
  }

  /** Starts the next step now, if the thread exists. */
  static void wake() {
    LockSupport.unpark(thread);
  }

  static Collection<Evaluation> listEvaluations() {
    return CANCELLING;
  }

  private void run() {
    while (!stopIfIdle()) {
      long delayMicros = MAX_DELAY_MICROS;
      try {
        TaskExecution[] targets = listTargets();
        delayMicros = CANCELLING.isEmpty() ? 0 : Math.min(delayMicros, Library.stop(targets));
      } catch (OutOfMemoryError | RuntimeException error) {
        // This thread may be all that can free the heap, so it must survive to try again.
        CANCELLING.forEach(evaluation -> evaluation.stoppingExecutions.forEach(execution -> execution.delayReason = "stopping it failed: " + error));
      }
      LockSupport.parkNanos(TimeUnit.MICROSECONDS.toNanos(delayMicros));
    }
  }

  private static synchronized boolean stopIfIdle() {
    if (CANCELLING.isEmpty()) {
      thread = null;
    }
    return thread == null;
  }

  private TaskExecution[] listTargets() {
    Map<Long, Evaluation> toSearch = new HashMap<>();
    for (Evaluation evaluation : CANCELLING) {
      evaluation.stoppingExecutions.removeIf(execution -> execution.adoptedFile != null && !evaluation.stops(Ownership.findCancelMode(execution.thread, evaluation.id)));
      if (evaluation.isCancelRequested) {
        evaluation.cancelUnfinishedTasks();
        // When the cancel begins or is forced, and again at the end for threads that were started meanwhile.
        Boolean isForced = evaluation.stops(Ownership.CancelMode.FORCE);
        if (!isForced.equals(searched.put(evaluation, isForced)) || evaluation.stoppingExecutions.isEmpty()) {
          toSearch.put(evaluation.id, evaluation);
        }
      }
    }
    Set<Evaluation> stopped = adoptThreads(toSearch);
    List<TaskExecution> targets = new ArrayList<>();
    for (Evaluation evaluation : CANCELLING) {
      if (stopped.contains(evaluation)) {
        searched.remove(evaluation);
        // A periodic task whose run has just ended is in its queue again.
        evaluation.cancelUnfinishedTasks();
        evaluation.onWorkStopped();
      }
      removeIfStopped(evaluation);
      for (TaskExecution execution : evaluation.stoppingExecutions) {
        execution.isForced = evaluation.isForced();
        if (execution.isForced && execution.cleanupStartNanos != 0 && System.nanoTime() - execution.cleanupStartNanos > CLEANUP_TIMEOUT_NANOS) {
          execution.isStopping = true;
        }
        if (execution.isStopping && execution.thread != null) {
          targets.add(execution);
          if (execution.isForced) {
            evaluation.reportUnsafeStop();
          }
        }
      }
    }
    return targets.toArray(TaskExecution[]::new);
  }

  private static synchronized void removeIfStopped(Evaluation evaluation) {
    if (!evaluation.isCancelRequested && evaluation.stoppingExecutions.isEmpty()) {
      CANCELLING.remove(evaluation);
    }
  }

  /** Adds the futures and threads of {@code evaluations} to their stopping executions. Returns those that have none. */
  private static Set<Evaluation> adoptThreads(Map<Long, Evaluation> evaluations) {
    Set<Evaluation> stopped = new HashSet<>(evaluations.values());
    stopped.removeIf(evaluation -> !evaluation.stoppingExecutions.isEmpty());
    stopped.forEach(ThreadSearch::awaitStartingThreads);
    if (evaluations.isEmpty()) {
      return stopped;
    }
    Set<Thread> stoppingThreads = new HashSet<>();
    evaluations.values().forEach(evaluation -> evaluation.stoppingExecutions.forEach(execution -> stoppingThreads.add(execution.thread)));
    for (ThreadSearch.Match match : ThreadSearch.searchAll()) {
      Evaluation evaluation = evaluations.get(match.work().evaluationId());
      if (evaluation != null && evaluation.stops(match.work().cancelMode()) && stoppingThreads.add(match.thread())) {
        Attribution.prepareAgentForStop(match.thread());
        evaluation.stoppingExecutions.add(new TaskExecution(evaluation, match.thread(), match.bodyFile()));
        stopped.remove(evaluation);
      }
    }
    return stopped;
  }
}
