package fusee.jvm.task;

import fusee.jvm.support.Json;
import fusee.jvm.support.Threads;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.Callable;

/** One top-level form of an eval, and the classes by which a stack shows that a lazy seq is its own. */
public final class TopLevelForm {
  final int number;
  private final String file;
  final long firstClassId;
  private final Callable<? extends List<?>> functionClassFinder;
  private final Callable<?> selfContainmentTest;
  private String json;

  /** Clojure numbers the classes of anonymous functions; those of this form exceed {@code firstClassId}. */
  public TopLevelForm(int number, String file, long firstClassId, Callable<? extends List<?>> functionClassFinder, Callable<?> selfContainmentTest) {
    this.number = number;
    this.file = file;
    this.firstClassId = firstClassId;
    this.functionClassFinder = functionClassFinder;
    this.selfContainmentTest = selfContainmentTest;
  }

  /** Returns the {@code FormCode} of src/runtime/cancellation/lazy_seqs.rs. Only a cancel needs it, so it is computed on demand. */
  synchronized String toJson(ClassLoader contextLoader) {
    if (json == null) {
      Threads.runWithContextLoader(contextLoader, () -> json = Json.encode(Map.of("file", file, "firstClassId", firstClassId,
          "functionClasses", analyze(functionClassFinder, List.of()), "isSelfContained", analyze(selfContainmentTest, false))));
    }
    return json;
  }

  /** With no evidence, each lazy seq counts as shared, which is the safe default. */
  private static Object analyze(Callable<?> analysis, Object noEvidence) {
    try {
      return Objects.requireNonNullElse(analysis.call(), noEvidence);
    } catch (Exception | StackOverflowError error) {
      return noEvidence;
    }
  }
}
