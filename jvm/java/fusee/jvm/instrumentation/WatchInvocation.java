package fusee.jvm.instrumentation;

import fusee.jvm.instrumentation.Subscription.Role;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** Turns the events of one execution of a woven method into a watch's records. */
final class WatchInvocation extends Invocation {
  private static final Object UNASSIGNED = new Object();
  private static final Object[] NO_VARIABLES = {};

  private final Watch watch;
  private final Subscription subscription;
  /** For a closure, the call of the function around it, or null. */
  private final Call call;
  /** The outermost invocation of the call tree. */
  private final WatchInvocation root;
  private int calleeCount;
  /** Another invocation records this call. */
  private boolean isDuplicate;
  private Object[] variables = NO_VARIABLES;

  private WatchInvocation(Watch watch, Subscription subscription, ThreadState state, Call call, WatchInvocation root) {
    super(watch, state);
    this.watch = watch;
    this.subscription = subscription;
    this.call = call;
    this.root = root == null ? this : root;
  }

  /** Returns null if the call is of no interest to {@code watch}. */
  static WatchInvocation begin(Watch watch, Subscription subscription, ThreadState state, Object receiver, Object[] arguments) {
    WatchInvocation enclosing = (WatchInvocation) state.findInvocation(watch);
    Call caller = enclosing == null ? null : enclosing.call;
    WatchInvocation root = caller == null ? null : enclosing.root;
    Role role = subscription.role;
    if (subscription.isClosure()) {
      return caller == null && role == Role.SHARED_CLOSURE ? null : new WatchInvocation(watch, subscription, state, caller, root);
    }
    if (role == Role.CALLEE && caller == null) {
      return null;
    }
    if (role == Role.WRAPPED_TARGET && caller != null && caller.subscription.role == Role.TARGET && !enclosing.isDuplicate) {
      return new WatchInvocation(watch, subscription, state, caller, root).markDuplicate();
    }

    boolean isTreeNode = caller != null && watch.maxCalleeCount > 0;
    if (isTreeNode && root.calleeCount == watch.maxCalleeCount) {
      caller.omittedCalleeCount++;
      isTreeNode = false;
      if (role == Role.CALLEE) {
        return null;
      }
    }
    // A closure is no part of its own record, and may hold a lazy seq.
    Call call = new Call(subscription, subscription.instance == null ? receiver : null, arguments, watch.inspector);
    if (isTreeNode) {
      root.calleeCount++;
      caller.addCallee(call);
    }
    return new WatchInvocation(watch, subscription, state, call, root);
  }

  private WatchInvocation markDuplicate() {
    isDuplicate = true;
    return this;
  }

  @Override
  void handleEvent(Object value, int event) {
    switch (event) {
      case RETURN -> end(Call.State.RETURNED, value);
      case THROW -> end(Call.State.THREW, value);
      case CATCH -> {
        if (call != null) {
          call.addCaught(value, watch.inspector);
        }
      }
      // The constructor that was delegated to has recorded this exception.
      case DELEGATE -> isDuplicate = subscription.role == Role.CREATION;
      case LINE -> reachLine(watch.getScope((String) value));
      default -> assignVariable(event - STORE, value);
    }
  }

  private void end(Call.State endState, Object value) {
    if (subscription.isClosure() || isDuplicate || call.state != null) {
      return;
    }
    call.end(endState, value, watch.inspector);
    if (subscription.role != Role.CALLEE && watch.line == 0) {
      watch.observe(new Observation(call, subscription, null, watch.toEpochMillis(call.startNanos)), state);
    }
  }

  private void assignVariable(int index, Object value) {
    if (subscription.getLine() == 0) {
      return;
    }
    if (index >= variables.length) {
      int previousLength = variables.length;
      variables = Arrays.copyOf(variables, index + 8);
      Arrays.fill(variables, previousLength, variables.length, UNASSIGNED);
    }
    variables[index] = HeldValues.hold(value, watch.inspector);
  }

  private void reachLine(LineScope scope) {
    if (scope.line() != subscription.getLine()) {
      return;
    }
    List<Object> locals = new ArrayList<>();
    scope.variableNames().forEach((index, name) -> {
      if (index < variables.length && variables[index] != UNASSIGNED) {
        locals.add(name);
        locals.add(variables[index]);
      }
    });
    watch.observe(new Observation(call, subscription, locals.toArray(), System.currentTimeMillis()), state);
  }
}
