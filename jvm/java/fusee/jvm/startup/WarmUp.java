package fusee.jvm.startup;

import fusee.jvm.clojure.ClojureRuntime;
import fusee.jvm.evaluation.Evaluation;
import fusee.jvm.guard.Guards;
import fusee.jvm.natives.Library;
import fusee.jvm.output.Tees;
import fusee.jvm.support.ScratchNamespaces;
import fusee.jvm.support.Threads;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;

/** Uses the time between a client's connection and its first eval to load what that eval needs. */
final class WarmUp {
  private static final String SCRATCH = ScratchNamespaces.PREFIX + "warm-up";
  /** One of each kind of first call. None prints, or changes anything outside {@link #SCRATCH}. */
  private static final List<String> CODE = List.of(
      "(defn f [{:keys [n]}] (for [i (range n)] {:i i :text (str i)})) @(q/task (vec (f {:n 2})))",
      "(/ 1 0)",
      "(__r/vars \"mapcat\")",
      "(__r/form 'mapcat)");
  /** A client that evaluates within this time gains nothing from a warm-up. */
  private static final long POLL_MILLIS = 500;
  private static final AtomicBoolean IS_STARTED = new AtomicBoolean();

  private WarmUp() {}

  static void start(ClojureRuntime clojure) {
    if (!clojure.isEvaluatorRequested() && IS_STARTED.compareAndSet(false, true)) {
      Threads.startDaemon("fusee-warm-up", () -> run(clojure));
    }
  }

  private static void run(ClojureRuntime clojure) {
    try {
      do {
        Thread.sleep(POLL_MILLIS);
        if (clojure.isEvaluatorRequested() || !Tees.isInstalled()) {
          return;
        }
      } while (isHostLoadingCode());
      for (String code : CODE) {
        if (Tees.isInstalled()) {
          Evaluation.runUnregistered(code, SCRATCH, Guards::onEvaluationStart);
        }
      }
      clojure.removeScratch(SCRATCH);
    } catch (Throwable error) {
      // The first eval does the same work, and reports an error to its caller.
      Library.logWarning("the warm-up failed: " + error);
    } finally {
      IS_STARTED.set(false);
    }
  }

  /** While one thread loads Clojure's macro checks, the others skip them. */
  private static boolean isHostLoadingCode() {
    return Thread.getAllStackTraces().entrySet().stream().anyMatch(thread -> thread.getKey().getState() == Thread.State.RUNNABLE
        && thread.getValue().length > 0 && !thread.getValue()[0].isNativeMethod()
        && Arrays.stream(thread.getValue()).anyMatch(frame -> frame.getClassName().equals("clojure.lang.RT") && frame.getMethodName().equals("load")));
  }
}
