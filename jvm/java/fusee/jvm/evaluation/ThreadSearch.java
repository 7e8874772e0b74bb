package fusee.jvm.evaluation;

import fusee.jvm.support.LiveThreads;
import fusee.jvm.support.Threads;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Predicate;

/** Finds the futures and threads that work for evals. */
final class ThreadSearch {
  private static final long START_TIMEOUT_NANOS = TimeUnit.MILLISECONDS.toNanos(500);
  private static final long START_POLL_NANOS = 100_000;
  private static final String AGENT_THREAD_NAME_PREFIX = "clojure-agent-send-pool-";
  /** A host may have a million virtual threads, so they are listed only while these evaluations may have some. */
  static final Set<Evaluation> VIRTUAL_THREAD_CREATORS = ConcurrentHashMap.newKeySet();

  /** The threads on which a search of every stack found work, until it ends. Those of the host's executors carry no evaluation. */
  private static final Set<Thread> KNOWN_THREADS = ConcurrentHashMap.newKeySet();

  /** {@code bodyFile} is the source file of the thread's body. It may be null if no cancel stops the work. */
  record Match(Thread thread, Ownership.Work work, String bodyFile) {}

  private ThreadSearch() {}

  /** Reads every stack, which pauses the JVM. It also finds tasks on the host's executors. */
  static List<Match> searchAll() {
    List<Match> matches = new ArrayList<>();
    Thread.getAllStackTraces().forEach((thread, frames) -> addMatch(matches, thread, frames));
    matches.forEach(match -> KNOWN_THREADS.add(match.thread()));
    if (!VIRTUAL_THREAD_CREATORS.isEmpty()) {
      search(VIRTUAL_THREAD_CREATORS::contains).stream().filter(match -> Threads.isVirtual(match.thread())).forEach(matches::add);
    }
    return matches;
  }

  /** Reads only the stacks of known threads, and of those that carry an evaluation which {@code isIncluded} accepts. */
  static List<Match> search(Predicate<Evaluation> isIncluded) {
    List<Match> matches = new ArrayList<>();
    for (Thread thread : listThreads(isIncluded)) {
      Evaluation creator = Attribution.readCreator(thread);
      Evaluation bound = thread instanceof WorkerThread || FuturePool.isPolling(thread) ? null : Attribution.readBinding(thread);
      if ((creator != null && isIncluded.test(creator)) || (bound != null && isIncluded.test(bound)) || KNOWN_THREADS.contains(thread)) {
        if (!addMatch(matches, thread, thread.getStackTrace())) {
          KNOWN_THREADS.remove(thread);
        }
      }
    }
    KNOWN_THREADS.removeIf(thread -> !thread.isAlive());
    return matches;
  }

  /** Waits until the futures, actions and threads that {@code evaluation} may have started are in their code. */
  static void awaitStartingThreads(Evaluation evaluation) {
    long deadline = System.nanoTime() + START_TIMEOUT_NANOS;
    while (evaluation.delegation != null && isActionStarting() && System.nanoTime() - deadline < 0) {
      LockSupport.parkNanos(START_POLL_NANOS);
    }
    for (Thread thread : listThreads(evaluation::equals)) {
      boolean mayRunAction = evaluation.delegation != null && thread.getName().startsWith(AGENT_THREAD_NAME_PREFIX);
      if (mayRunAction || FuturePool.contains(thread) || Attribution.readCreator(thread) == evaluation) {
        while (isStarting(thread) && System.nanoTime() - deadline < 0) {
          LockSupport.parkNanos(START_POLL_NANOS);
        }
      }
    }
  }

  /** Whether an idle thread is about to take an agent's action from the queue. */
  private static boolean isActionStarting() {
    return Attribution.findAgentExecutor() instanceof ThreadPoolExecutor pool && !pool.getQueue().isEmpty() && pool.getActiveCount() < pool.getPoolSize();
  }

  private static boolean isStarting(Thread thread) {
    // Read in the order in which a starting thread changes them.
    if (FuturePool.isPolling(thread)) {
      return !FuturePool.isIdle(thread);
    }
    Thread.State state = thread.getState();
    return (state == Thread.State.RUNNABLE || state == Thread.State.BLOCKED) && new CallStack(thread.getStackTrace()).findEntry() == null;
  }

  /** Returns whether {@code thread} works for an eval. */
  private static boolean addMatch(List<Match> matches, Thread thread, StackTraceElement[] frames) {
    CallStack stack = new CallStack(frames);
    Ownership.Work work = Ownership.findWork(thread, stack);
    if (work != null) {
      matches.add(new Match(thread, work, stack.findBodyFile()));
    }
    return work != null;
  }

  private static List<Thread> listThreads(Predicate<Evaluation> isIncluded) {
    return VIRTUAL_THREAD_CREATORS.stream().anyMatch(isIncluded) ? LiveThreads.listAll() : LiveThreads.listPlatform();
  }
}
