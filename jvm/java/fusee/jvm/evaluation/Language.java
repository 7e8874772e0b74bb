package fusee.jvm.evaluation;

import java.util.concurrent.Callable;

/** Evaluates code. Nothing below this interface depends on Clojure. */
public interface Language {
  String EVALUATOR_NAMESPACE = "fusee.impl.evaluator";

  /** Returns the function that runs the calling thread's evaluation. The first call loads it. */
  Callable<?> getEvaluator() throws InterruptedException;

  /** Returns the class loader of evaluations and tasks; null before {@link #getEvaluator}. */
  ClassLoader getClassLoader();

  void onEvaluationEnd(String namespace);

  void removeScratch(String namespace);
}
