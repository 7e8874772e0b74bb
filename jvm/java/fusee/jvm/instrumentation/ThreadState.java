package fusee.jvm.instrumentation;

/** The instrumentation's state for one thread. Only that thread reads or writes it. */
final class ThreadState {
  private static final ThreadLocal<ThreadState> CURRENT = new ThreadLocal<>();

  /** Set while a handler runs, so that the watched methods that it calls record nothing. */
  boolean isInHandler;
  /** The innermost invocation that has not ended, or null. */
  Invocation top;
  /** Where this thread first looks for a slot in a {@link Condition}. */
  int slotIndex = System.identityHashCode(this);

  private ThreadState() {}

  static ThreadState getCurrent() {
    ThreadState state = CURRENT.get();
    if (state == null) {
      state = new ThreadState();
      CURRENT.set(state);
    }
    return state;
  }

  /** Returns the innermost invocation that belongs to {@code owner}, or null. */
  Invocation findInvocation(Object owner) {
    Invocation invocation = top;
    while (invocation != null && invocation.owner != owner) {
      invocation = invocation.parent;
    }
    return invocation;
  }
}
