package fusee.jvm.evaluation;

import fusee.jvm.support.ScratchNamespaces;
import java.util.Set;

/**
 * A thread's stack, divided at its entry frame: the first frame that does not belong to the JDK or
 * to Clojure. The allocation callback uses it, so it has no lambda to link.
 */
final class CallStack {
  static final String FUSEE_JAVA = "fusee.jvm.";
  private static final String[] INFRASTRUCTURE = {"java.", "jdk.", "clojure.lang.", "clojure.core"};
  private static final String[] CONVEYORS = {"clojure.core$binding_conveyor_fn", "clojure.core.async"};
  private static final String[] NAMED_DISPATCH = {"clojure.lang.Var", "clojure.lang.MultiFn"};

  /** The top frame first. */
  private final StackTraceElement[] frames;
  private final int entryIndex;

  CallStack(StackTraceElement[] frames) {
    int index = frames.length - 1;
    while (index >= 0 && isInfrastructure(frames[index])) {
      index--;
    }
    this.frames = frames;
    this.entryIndex = index;
  }

  StackTraceElement findEntry() {
    return entryIndex < 0 ? null : frames[entryIndex];
  }

  /** Returns the source file of the entry frame, or else of the outermost core function. It may be null. */
  String findBodyFile() {
    int index = entryIndex >= 0 ? entryIndex : frames.length - 1;
    while (entryIndex < 0 && index >= 0 && !frames[index].getClassName().startsWith("clojure.core$")) {
      index--;
    }
    return index < 0 ? null : frames[index].getFileName();
  }

  /** Whether the name of a class below the entry frame starts with one of {@code prefixes}. */
  boolean isEntryCalledBy(String... prefixes) {
    for (int index = entryIndex + 1; index < frames.length; index++) {
      if (startsWithAny(frames[index].getClassName(), prefixes)) {
        return true;
      }
    }
    return false;
  }

  /** Whether the entry frame, or a core function that calls it, has one of {@code classNames}. */
  boolean isBodyIn(Set<String> classNames) {
    for (int index = Math.max(entryIndex, 0); index < frames.length; index++) {
      if (classNames.contains(frames[index].getClassName())) {
        return true;
      }
    }
    return false;
  }

  boolean isJoiningInHostCode() {
    boolean isJoining = false;
    for (StackTraceElement frame : frames) {
      if (!isInfrastructure(frame)) {
        return isJoining && !isEvalOrEvaluator(frame);
      }
      isJoining |= frame.getClassName().equals("java.lang.Thread") && frame.getMethodName().equals("join");
    }
    return false;
  }

  boolean isAgentAction() {
    return isEntryCalledBy("clojure.lang.Agent");
  }

  boolean isConveyed() {
    return isEntryCalledBy(CONVEYORS);
  }

  boolean isEntryPrivateToEval() {
    return entryIndex >= 0 && isPrivateToEval(entryIndex);
  }

  boolean hasFramePrivateToEval() {
    for (int index = 0; index <= entryIndex; index++) {
      if (isPrivateToEval(index)) {
        return true;
      }
    }
    return false;
  }

  /** An anonymous function or a scratch function. What an eval defines in a host namespace is a patch. */
  private boolean isPrivateToEval(int index) {
    StackTraceElement frame = frames[index];
    if (findAuthorId(frame) == 0) {
      return false;
    }
    // A method of a multimethod is anonymous too, and has a frame for `invoke` and `invokeStatic`.
    int outermost = index;
    while (outermost + 1 < frames.length && frames[outermost + 1].getClassName().equals(frame.getClassName())) {
      outermost++;
    }
    boolean isCalledByName = outermost + 1 < frames.length && startsWithAny(frames[outermost + 1].getClassName(), NAMED_DISPATCH);
    String name = frame.getClassName();
    boolean isAnonymous = name.contains("$eval") || name.startsWith("$fn__", name.indexOf('$'));
    return isScratch(frame) || (isAnonymous && !isCalledByName);
  }

  /** Returns the id of the eval that compiled the code of {@code frame}, or 0. */
  static long findAuthorId(StackTraceElement frame) {
    String file = frame.getFileName();
    if (file == null || !file.startsWith(SourceFiles.PREFIX)) {
      return 0;
    }
    long id = 0;
    for (int index = SourceFiles.PREFIX.length(); index < file.length() && Character.isDigit(file.charAt(index)); index++) {
      id = id * 10 + Character.digit(file.charAt(index), 10);
    }
    return id;
  }

  /** Returns the counter that ends the name of an anonymous function's class, as in {@code app$eval12$fn__13}, or 0. */
  static long findClassId(StackTraceElement frame) {
    String name = frame.getClassName();
    int start = name.length();
    while (start > 0 && name.length() - start < 18 && Character.isDigit(name.charAt(start - 1))) {
      start--;
    }
    boolean isAnonymous = name.startsWith("__", start - 2) || name.startsWith("$eval", start - 5);
    return isAnonymous && start < name.length() ? Long.parseLong(name, start, name.length(), 10) : 0;
  }

  /** The compiler interprets a top-level {@code def}, which then has no frame of its own above the evaluator's. */
  static boolean isEvalOrEvaluator(StackTraceElement frame) {
    return findAuthorId(frame) != 0 || frame.getClassName().startsWith(Language.EVALUATOR_NAMESPACE);
  }

  static boolean isScratch(StackTraceElement frame) {
    return frame.getClassName().startsWith(ScratchNamespaces.SESSION_PREFIX);
  }

  static boolean isConveyor(String className) {
    return startsWithAny(className, CONVEYORS);
  }

  static boolean isInfrastructure(StackTraceElement frame) {
    return startsWithAny(frame.getClassName(), INFRASTRUCTURE);
  }

  static boolean startsWithAny(String text, String... prefixes) {
    for (String prefix : prefixes) {
      if (text.startsWith(prefix)) {
        return true;
      }
    }
    return false;
  }
}
