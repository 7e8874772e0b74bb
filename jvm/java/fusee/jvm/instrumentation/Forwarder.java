package fusee.jvm.instrumentation;

import java.util.function.Function;

/** The handler that the methods of a replaced function call on entry. */
final class Forwarder implements Function<Object, Object> {
  final int id = Hook.register(this);
  volatile Forward[] forwards = {};

  /** Returns the function to call instead, or null. {@code receiver} is null in a static method. */
  @Override
  public Object apply(Object receiver) {
    for (Forward forward : forwards) {
      if (forward.scope == Forward.Scope.STATIC_CALLS) {
        if (receiver == null) {
          return forward.target;
        }
      } else if (receiver != null && (forward.instance == null || forward.instance == receiver)) {
        return ThreadState.getCurrent().findInvocation(forward.owner) == null ? forward.target : null;
      }
    }
    return null;
  }
}
