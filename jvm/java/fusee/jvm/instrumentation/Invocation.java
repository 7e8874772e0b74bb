package fusee.jvm.instrumentation;

import java.util.function.ObjIntConsumer;

/**
 * One execution of a woven method, as one subscription sees it. Invocations form a stack on each
 * thread. Woven code keeps the topmost one in a local variable and sends its events there.
 */
class Invocation implements ObjIntConsumer<Object> {
  static final int RETURN = 0;
  static final int THROW = 1;
  static final int CATCH = 2;
  /** The constructor called another constructor of its class. */
  static final int DELEGATE = 3;
  /** The value is the text of a {@link LineScope}. */
  static final int LINE = 4;
  /** Event {@code STORE + n} assigns a value to variable {@code n} of the method. */
  static final int STORE = 5;

  static final Invocation IGNORED = new Invocation(null, null);

  final Object owner;
  final ThreadState state;
  final Invocation parent;
  /** The top of the stack when the method was entered. The invocations above it share the events. */
  Invocation base;

  Invocation(Object owner, ThreadState state) {
    this.owner = owner;
    this.state = state;
    this.parent = state == null ? null : state.top;
  }

  void handleEvent(Object value, int event) {}

  @Override
  public final void accept(Object value, int event) {
    if (state == null) {
      return;
    }
    boolean wasInHandler = state.isInHandler;
    state.isInHandler = true;
    try {
      for (Invocation invocation = this; invocation != base; invocation = invocation.parent) {
        invocation.handleEvent(value, event);
      }
    } catch (VirtualMachineError | LinkageError | RuntimeException error) {
      // Out of stack or heap, a handler loses the event. It must not fail the host's call.
    } finally {
      state.isInHandler = wasInHandler;
      if (event <= THROW) {
        state.top = base;
      }
    }
  }
}
