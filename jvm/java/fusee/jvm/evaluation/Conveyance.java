package fusee.jvm.evaluation;

import java.util.concurrent.ExecutorService;

/** How Clojure carries the current evaluation to futures and agents. The evaluator implements it. */
public interface Conveyance {
  /** Returns the evaluation in the calling thread's bindings, or null. */
  Evaluation getBinding();

  /** Returns the evaluation in the bindings of {@code thread}, or null. It modifies no thread-local. */
  Evaluation readBinding(Thread thread);

  /** Keeps the agent whose action {@code thread} is running from failing when that action is stopped. */
  void prepareAgentForStop(Thread thread);

  ExecutorService getFutureExecutor();

  /** The executor of {@code send}. */
  ExecutorService getAgentExecutor();
}
