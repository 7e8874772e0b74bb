package fusee.jvm.evaluation;

/** The stack of a thread that is constructing another one. */
record ThreadCreation(StackTraceElement[] frames) {
  static ThreadCreation capture() {
    return new ThreadCreation(new Throwable().getStackTrace());
  }

  /** Whether eval code is constructing the thread, or an executor is on its behalf. */
  boolean isByEval() {
    return isEvalBelow("java.", "jdk.internal.", "clojure.lang.", "clojure.core$eval", CallStack.FUSEE_JAVA);
  }

  boolean isPooled() {
    for (StackTraceElement frame : frames) {
      if (CallStack.startsWithAny(frame.getMethodName(), "addWorker", "createWorker", "newThread")) {
        return true;
      }
    }
    return false;
  }

  /** Whether eval code itself is constructing the thread. Others may use a pool's threads too. */
  boolean isDirect() {
    return !isPooled() && isEvalBelow("java.lang.", "jdk.internal.", "clojure.lang.", "clojure.core$eval", CallStack.FUSEE_JAVA);
  }

  /** Whether eval code is constructing a virtual thread: directly, through an executor or as a future. */
  boolean isVirtual() {
    for (StackTraceElement frame : frames) {
      if (frame.getMethodName().equals("<init>") && frame.getClassName().endsWith("VirtualThread")) {
        return isEvalBelow("java.", "jdk.", "clojure.lang.", "clojure.core", CallStack.FUSEE_JAVA);
      }
    }
    return false;
  }

  /** Whether the first frame whose class starts with none of {@code skippedPrefixes} is an eval's. */
  private boolean isEvalBelow(String... skippedPrefixes) {
    for (StackTraceElement frame : frames) {
      if (!CallStack.startsWithAny(frame.getClassName(), skippedPrefixes)) {
        return CallStack.isEvalOrEvaluator(frame);
      }
    }
    return false;
  }
}
