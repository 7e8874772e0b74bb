package fusee.jvm.profiling;

import java.util.List;

/** One event. {@code frames} starts at the top of the stack, and {@code detail} is the allocated or locked class. */
record Sample(long threadId, String threadName, List<Frame> frames, boolean isTruncated, long weight, String detail) {
  enum Execution { INTERPRETED, COMPILED, INLINED }

  record Frame(String className, String methodName, int line, Execution execution) {}
}
