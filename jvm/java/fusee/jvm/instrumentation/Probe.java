package fusee.jvm.instrumentation;

import java.util.function.BiFunction;

/** The handler that a woven method calls on entry, with its receiver and arguments. */
final class Probe implements BiFunction<Object, Object[], Object> {
  final int id = Hook.register(this);
  volatile Subscription[] subscriptions = {};

  /** Returns the {@link Invocation} that gets the method's further events. */
  @Override
  public Object apply(Object receiver, Object[] arguments) {
    Subscription[] current = subscriptions;
    for (Subscription subscription : current) {
      if (subscription.instance == null || subscription.instance == receiver) {
        return begin(current, receiver, arguments);
      }
    }
    return Invocation.IGNORED;
  }

  private static Invocation begin(Subscription[] subscriptions, Object receiver, Object[] arguments) {
    ThreadState state = ThreadState.getCurrent();
    Invocation base = state.top;
    boolean isReentrant = state.isInHandler;
    state.isInHandler = true;
    try {
      for (Subscription subscription : subscriptions) {
        Invocation invocation = subscription.begin(state, isReentrant, receiver, arguments);
        if (invocation != null) {
          invocation.base = base;
          state.top = invocation;
        }
      }
    } catch (VirtualMachineError | LinkageError | RuntimeException error) {
      // Out of stack or heap, the call is not recorded. It must not fail.
    } finally {
      state.isInHandler = isReentrant;
    }
    return state.top == base ? Invocation.IGNORED : state.top;
  }
}
