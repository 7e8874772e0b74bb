package fusee.jvm.natives;

import fusee.jvm.support.Json;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** Calls from the JVM into the library. The implementations are in src/runtime/natives.rs. */
public final class Library {
  private Library() {}

  /** Executes a query of src/runtime/queries.rs, or throws a {@code RequestException}. */
  public static Object query(Object query) {
    return Json.decode(queryJson(Json.encode(query)));
  }

  /** Returns the candidates that are similar to {@code name}, most similar first. */
  public static String[] suggest(String name, Iterable<?> candidates) {
    List<String> names = new ArrayList<>();
    candidates.forEach(candidate -> names.add(candidate.toString()));
    return ((List<?>) query(Map.of("suggest", List.of(name, names)))).toArray(String[]::new);
  }

  /** Waits for a job. Returns null after {@code timeoutMillis}, or if none is queued after {@link #endJobWaits}. */
  public static native Job takeJob(long timeoutMillis);

  /** Makes {@link #takeJob} non-blocking: a thread in native code delays the JVM's exit by 300 ms. */
  public static native void endJobWaits();

  public static native String readCode(long id);

  /** Throws a {@code RequestException} with the reason if the registry has no evaluation {@code id}. */
  public static native void requireEvaluation(long id);

  /** Reports that a form has started. {@code namespace} is null unless it has changed. */
  public static native void reportProgress(long id, int formCount, String namespace);

  /** Adds a line to the evaluation's footer. */
  public static native void addNote(long id, String note);

  /** Appends to the evaluation's output buffer. */
  public static void write(long id, long threadId, String threadName, String text) {
    writeOutput(id, threadId, threadName, threadName.hashCode(), text);
  }

  public static native void reportValue(long id, String printedValue);

  public static native void reportFailure(long id, String message);

  public static native void reportCancellation(long id, String reason);

  /** Records that the code of evaluation {@code readerId} has read the outcome of {@code id}. */
  public static native void markDelivered(long id, long readerId);

  /** Takes one step towards stopping each {@code TaskExecution}; returns the microseconds until the next. */
  public static native long stop(Object[] executions);

  /** Returns the loaded classes that have this binary name, from every class loader. */
  public static native Object[] findClasses(String name);

  /** Unlike {@code Class.forName}, this neither starts nor waits for the initialization. */
  public static native boolean isInitialized(Class<?> type);

  /** Like {@code --add-opens}. The host's own classes gain no access. */
  public static native void openPackage(Module module, String packageName, Module target);

  /** Frees what reading the embedded classes has made resident. */
  public static native void releaseArchiveMemory();

  /** Writes a line to the log that {@code FUSEE_LOG} enables. */
  public static native void logWarning(String message);

  private static native String queryJson(String query);

  private static native void writeOutput(long id, long threadId, String threadName, int threadNameHash, String text);
}
