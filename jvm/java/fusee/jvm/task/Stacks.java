package fusee.jvm.task;

import fusee.jvm.support.ScratchNamespaces;
import java.util.Arrays;
import java.util.Set;
import java.util.function.Supplier;

/** Questions about thread stacks. */
final class Stacks {
  private static final StackWalker WALKER = StackWalker.getInstance();
  private static final Set<String> LAZY_CLASSES = Set.of("clojure.lang.LazySeq", "clojure.lang.Delay");
  /** HotSpot's default for MaxJavaStackTraceDepth. */
  private static final int TRUNCATED_DEPTH = 1024;

  private Stacks() {}

  /** Returns the calling thread's nearest frame of an eval or of the host, or null. Its line is resolved on demand. */
  static Supplier<StackTraceElement> findCallerSite() {
    StackWalker.StackFrame caller = WALKER.walk(frames -> frames.filter(frame -> isUserClass(frame.getClassName())).findFirst().orElse(null));
    return caller == null ? null : caller::toStackTraceElement;
  }

  static boolean mayBeRealizingLazyValue(Thread thread) {
    StackTraceElement[] stack = thread.getStackTrace();
    return stack.length >= TRUNCATED_DEPTH || Arrays.stream(stack).anyMatch(frame -> LAZY_CLASSES.contains(frame.getClassName()));
  }

  private static boolean isUserClass(String name) {
    if (name.startsWith("fusee.")) {
      return name.startsWith(ScratchNamespaces.PREFIX);
    }
    return !(name.startsWith("clojure.lang.") || name.startsWith("clojure.core") || name.startsWith("java.") || name.startsWith("jdk."));
  }
}
