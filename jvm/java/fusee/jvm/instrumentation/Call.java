package fusee.jvm.instrumentation;

import java.util.Arrays;

/**
 * One call of a watched method or of a callee. The host's values are held through {@link HeldValues}.
 * Only the calling thread writes it, and a reader may see it before it has ended.
 */
public final class Call {
  public enum State {
    RETURNED,
    THREW
  }

  private static final int MAX_CAUGHT_COUNT = 20;
  private static final Call[] NO_CALLS = {};
  private static final Object[] NO_VALUES = {};

  public final Subscription subscription;
  public final Object receiver;
  public final Object[] arguments;
  /** Null until the call ends. Its write publishes the outcome. */
  public volatile State state;
  /** The returned value or the thrown exception. */
  public Object outcome;
  public long durationNanos;
  public Object[] caught = NO_VALUES;
  public int omittedCaughtCount;
  public Call[] callees = NO_CALLS;
  public int omittedCalleeCount;
  final long startNanos;

  Call(Subscription subscription, Object receiver, Object[] arguments, HeldValues.SeqInspector inspector) {
    this.subscription = subscription;
    this.receiver = HeldValues.hold(receiver, inspector);
    this.arguments = new Object[arguments.length];
    for (int index = 0; index < arguments.length; index++) {
      this.arguments[index] = HeldValues.hold(arguments[index], inspector);
    }
    this.startNanos = System.nanoTime();
  }

  void end(State endState, Object value, HeldValues.SeqInspector inspector) {
    durationNanos = System.nanoTime() - startNanos;
    outcome = HeldValues.hold(value, inspector);
    if (endState == State.THREW && caught.length > 0) {
      // An exception that was rethrown, as try-with-resources does, has not been handled.
      caught = Arrays.stream(caught).filter(held -> HeldValues.get(held, null) != value).toArray();
    }
    state = endState;
  }

  void addCaught(Object exception, HeldValues.SeqInspector inspector) {
    if (caught.length == MAX_CAUGHT_COUNT) {
      omittedCaughtCount++;
    } else if (caught.length == 0 || HeldValues.get(caught[caught.length - 1], null) != exception) {
      caught = append(caught, HeldValues.hold(exception, inspector));
    }
  }

  void addCallee(Call callee) {
    callees = append(callees, callee);
  }

  void strengthen(HeldValues.SeqInspector inspector) {
    HeldValues.strengthenAll(arguments, inspector);
    if (state != null) {
      outcome = HeldValues.strengthen(outcome, inspector);
    }
    for (Call callee : callees) {
      // A reader may see a longer array before its last element.
      if (callee != null) {
        callee.strengthen(inspector);
      }
    }
  }

  /** The JVM looks up an exception's lines when they are first read, and cannot once the class is retransformed. */
  void resolveStackTraces() {
    for (Object held : append(caught, outcome)) {
      if (HeldValues.get(held, null) instanceof Throwable exception) {
        exception.getStackTrace();
      }
    }
  }

  private static <T> T[] append(T[] items, T item) {
    T[] longer = Arrays.copyOf(items, items.length + 1);
    longer[items.length] = item;
    return longer;
  }
}
