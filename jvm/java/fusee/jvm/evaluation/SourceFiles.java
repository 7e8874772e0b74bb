package fusee.jvm.evaluation;

import java.util.Collections;
import java.util.Map;
import java.util.WeakHashMap;

/** Names the source file of each eval, and keeps its code. */
public final class SourceFiles {
  static final String PREFIX = "fusee-eval-";
  private static final Map<String, String> SOURCES = Collections.synchronizedMap(new WeakHashMap<>());

  private SourceFiles() {}

  /** The source file of the classes of a running eval. It has the id, and then the name of the client's file, if any. */
  public static String getFile(Evaluation evaluation) {
    String fileName = evaluation.getRequest().fileName();
    return PREFIX + evaluation.id + (fileName == null ? "" : "/" + fileName);
  }

  /** Compiled code and var metadata hold the interned name, and so keep the source. */
  public static String registerSource(Evaluation evaluation) {
    String file = toSourceName(getFile(evaluation)).intern();
    SOURCES.put(file, evaluation.getRequest().code());
    return file;
  }

  /** Returns the code of the eval with this file name, for as long as something that it defined lives. */
  public static String findSource(String file) {
    return SOURCES.get(toSourceName(file));
  }

  /** Returns the client's file name in {@code file}, a class's source file, or else {@code file} itself. */
  public static String toSourceName(String file) {
    return file.startsWith(PREFIX) ? file.substring(file.indexOf('/') + 1) : file;
  }
}
