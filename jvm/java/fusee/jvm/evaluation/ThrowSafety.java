package fusee.jvm.evaluation;

import fusee.jvm.task.TaskContext;
import fusee.jvm.task.TaskExecution;

/** Decides where the heap guard may throw its error. The allocation callback uses it, so it has no lambda to link. */
public final class ThrowSafety {
  private static final String LAZY_SEQ = "clojure.lang.LazySeq";
  /** Library code that keeps no state which the host shares. */
  private static final String[] STATELESS = {"fusee.", "clojure.set$", "clojure.string$", "clojure.walk$"};
  private static final String[] TRANSACTIONAL = {"clojure.lang.LockingTransaction", "java.util.concurrent.locks."};

  private ThrowSafety() {}

  /**
   * Whether {@code caller} may throw into the code that called it. It never may inside Fusee's
   * records of tasks or its class initializers. Inside the host's code, or in a lazy seq that
   * does not run the current form of eval {@code id} and so may be shared, it may only if {@code isAnywhere}.
   */
  public static boolean canThrow(StackTraceElement[] frames, Class<?> caller, long id, boolean isAnywhere) {
    long firstClassId = findFirstClassId(frames);
    boolean isInJdkOnly = true;
    boolean isInOwnCode = false;
    for (StackTraceElement frame : frames) {
      String name = frame.getClassName();
      if (name.equals(caller.getName())) {
        continue;
      }
      boolean isInitializer = frame.getMethodName().equals("<clinit>");
      if (name.equals(TaskContext.class.getName()) || (isInJdkOnly && name.startsWith(CallStack.FUSEE_JAVA))
          || (isInitializer && name.startsWith("fusee.") && CallStack.findAuthorId(frame) == 0)) {
        return false;
      }
      if (name.equals(TaskExecution.class.getName())) {
        return frame.getMethodName().equals("enter");
      }
      isInJdkOnly &= name.startsWith("java.") || name.startsWith("jdk.");
      boolean isHostCode = !CallStack.isInfrastructure(frame) && CallStack.findAuthorId(frame) == 0 && !CallStack.startsWithAny(name, STATELESS);
      isInOwnCode |= CallStack.findAuthorId(frame) == id && CallStack.findClassId(frame) > firstClassId;
      boolean isInSharedSeq = !isInOwnCode && name.equals(LAZY_SEQ);
      if (!isAnywhere && (isHostCode || isInSharedSeq || CallStack.startsWithAny(name, TRANSACTIONAL) || isInitializer)) {
        return false;
      }
    }
    return true;
  }

  /** Returns a number below those of the classes that the calling thread's form has compiled, from its own body on. */
  private static long findFirstClassId(StackTraceElement[] frames) {
    TaskExecution execution = TaskContext.readExecution(Thread.currentThread());
    if (execution != null) {
      return execution.getFirstClassId();
    }
    long bodyId = CallStack.findClassId(new CallStack(frames).findEntry());
    return bodyId == 0 ? Long.MAX_VALUE : bodyId - 1;
  }
}
