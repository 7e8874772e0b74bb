package fusee.jvm.evaluation;

import fusee.jvm.natives.Retention;
import fusee.jvm.task.TaskExecution;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;

/** Counts the futures, threads and tasks that are still running when their eval has completed. */
public final class OutlivingWork {
  /** Reading a stack is a safepoint on JDK 17, so long-lived work is searched less and less often. */
  private static final long MIN_SEARCH_INTERVAL_NANOS = TimeUnit.MILLISECONDS.toNanos(90);
  private static final long MAX_SEARCH_INTERVAL_NANOS = TimeUnit.SECONDS.toNanos(2);

  /** The positive counts that the registry has. */
  private static final Map<Evaluation, Integer> COUNTS = new ConcurrentHashMap<>();
  /** Evals whose tasks an executor may not have started at their completion, so they are searched for once more. */
  private static final Set<Evaluation> SUBMITTERS = new HashSet<>();
  /** The evals that the last search found work of, including work that is guarded but not counted. */
  private static volatile Set<Long> guardedIds = Set.of();
  private static volatile long lastCompletionNanos = System.nanoTime();
  private static volatile long lastSearchNanos = lastCompletionNanos;
  private static long searchDurationNanos;

  private OutlivingWork() {}

  /** Called before the completion is reported. It searches only if the eval {@code mayHaveStartedThreads}. */
  static void onCompletion(Evaluation evaluation, boolean mayHaveStartedThreads) {
    if (mayHaveStartedThreads) {
      ThreadSearch.awaitStartingThreads(evaluation);
    }
    if (mayHaveStartedThreads || countWork(evaluation, List.of()) > 0) {
      update(evaluation, mayHaveStartedThreads);
    }
    lastCompletionNanos = System.nanoTime();
  }

  static synchronized void update(Evaluation evaluation, boolean searchesThreads) {
    if (evaluation.usesExecutor()) {
      SUBMITTERS.add(evaluation);
      publish(evaluation, ThreadSearch.searchAll());
    } else {
      publish(evaluation, searchesThreads ? ThreadSearch.search(evaluation::equals) : List.of());
    }
  }

  public static synchronized void updateIfDue() {
    long now = System.nanoTime();
    long interval = Math.max(MIN_SEARCH_INTERVAL_NANOS, Math.min(MAX_SEARCH_INTERVAL_NANOS, (now - lastCompletionNanos) / 10));
    // With very many threads, searching still takes at most a tenth of the guard's time.
    if (now - lastSearchNanos < Math.max(interval, 10 * searchDurationNanos)) {
      return;
    }
    List<ThreadSearch.Match> matches = SUBMITTERS.isEmpty() ? ThreadSearch.search(evaluation -> true) : ThreadSearch.searchAll();
    Set<Long> ids = new HashSet<>();
    matches.forEach(match -> ids.add(match.work().evaluationId()));
    Set<Evaluation> evaluations = new HashSet<>(COUNTS.keySet());
    evaluations.addAll(SUBMITTERS);
    SUBMITTERS.removeIf(evaluation -> evaluation.hasCompletedBefore(now - MIN_SEARCH_INTERVAL_NANOS));
    for (long id : ids) {
      Evaluation evaluation = Evaluation.findById(id);
      if (evaluation != null && evaluation.hasCompletedBefore(now)) {
        evaluations.add(evaluation);
      }
    }
    evaluations.forEach(evaluation -> publish(evaluation, matches));
    ThreadSearch.VIRTUAL_THREAD_CREATORS.removeIf(evaluation -> !ids.contains(evaluation.id) && !COUNTS.containsKey(evaluation) && evaluation.hasCompletedBefore(now - MAX_SEARCH_INTERVAL_NANOS));
    guardedIds = ids;
    lastSearchNanos = now;
    searchDurationNanos = System.nanoTime() - now;
  }

  /** Whether there is work, or an eval has completed since the last search. */
  public static boolean mayExist() {
    return listIds().length > 0 || lastCompletionNanos - lastSearchNanos > 0;
  }

  public static long[] listIds() {
    Set<Long> ids = new HashSet<>(guardedIds);
    COUNTS.keySet().forEach(evaluation -> ids.add(evaluation.id));
    Canceller.listEvaluations().forEach(evaluation -> ids.add(evaluation.id));
    return ids.stream().mapToLong(Long::longValue).toArray();
  }

  private static void publish(Evaluation evaluation, List<ThreadSearch.Match> matches) {
    int count = countWork(evaluation, matches);
    Integer previous = count == 0 ? COUNTS.remove(evaluation) : COUNTS.put(evaluation, count);
    if (count != (previous == null ? 0 : previous)) {
      Retention.setOutlivingCount(evaluation.id, count);
    }
  }

  private static int countWork(Evaluation evaluation, List<ThreadSearch.Match> matches) {
    Set<Object> work = new HashSet<>(evaluation.unfinishedTasks);
    for (TaskExecution execution : evaluation.stoppingExecutions) {
      // A cleanup handler that is waiting for a thread has none yet.
      Thread thread = execution.thread;
      work.add(thread == null ? execution : thread);
    }
    Set<Future<?>> scheduledTasks = evaluation.usesExecutor() ? evaluation.delegation.updateScheduledTasks() : Set.of();
    work.addAll(scheduledTasks);
    for (ThreadSearch.Match match : matches) {
      boolean isCounted = scheduledTasks.stream().anyMatch(task -> FuturePool.isRunner(match.thread(), (FutureTask<?>) task));
      if (!isCounted && match.work().cancelMode() != Ownership.CancelMode.NONE && match.work().evaluationId() == evaluation.id) {
        work.add(match.thread());
      }
    }
    return work.size();
  }
}
