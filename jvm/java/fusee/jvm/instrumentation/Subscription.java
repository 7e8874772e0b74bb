package fusee.jvm.instrumentation;

import java.lang.reflect.Constructor;
import java.lang.reflect.Executable;
import java.lang.reflect.Method;
import java.util.function.BiPredicate;
import org.objectweb.asm.Type;

/** A subscription to the invocations of one method or constructor. */
public final class Subscription implements Binding {
  public enum Role {
    /** Its calls are the watch's records. */
    TARGET,
    /** The same, unless a {@code TARGET} that wraps this method made the call. */
    WRAPPED_TARGET,
    /** A constructor of a watched {@code Throwable} class. */
    CREATION,
    /** A closure in a target. Its lines and the exceptions that it catches count as the target's. */
    CLOSURE,
    /** The same, but only during a call of the target, because other code shares the closure's class. */
    SHARED_CLOSURE,
    /** A node of the call tree. */
    CALLEE,
    /** Part of a patch. While it runs, the functions that it replaced are not forwarded. */
    REPLACEMENT
  }

  /** A {@link Watch}, or for a {@code REPLACEMENT} the owner of its {@link Forward}s. */
  public final Object owner;
  public final Executable method;
  public final Role role;
  /** Whatever the language needs to present a call. */
  public final Object label;
  /** The only receiver whose calls count, or null for any. */
  final Object instance;
  /** Selects calls by receiver and arguments. Null selects all. */
  private final BiPredicate<Object, Object[]> filter;

  public Subscription(
      Object owner, Executable method, Role role, Object label, Object instance, BiPredicate<Object, Object[]> filter) {
    this.owner = owner;
    this.method = method;
    this.role = role;
    this.label = label;
    this.instance = instance;
    this.filter = filter;
  }

  @Override
  public Class<?> getWovenClass() {
    return method.getDeclaringClass();
  }

  /** Returns the method's name and descriptor. */
  String getMethodKey() {
    return method instanceof Method named
        ? named.getName() + Type.getMethodDescriptor(named)
        : "<init>" + Type.getConstructorDescriptor((Constructor<?>) method);
  }

  /** Returns the line at which locals are recorded, or 0. */
  public int getLine() {
    return role != Role.CALLEE && owner instanceof Watch watch ? watch.line : 0;
  }

  boolean isClosure() {
    return role == Role.CLOSURE || role == Role.SHARED_CLOSURE;
  }

  /** Returns the invocation that gets the events of a call, or null to ignore the call. */
  Invocation begin(ThreadState state, boolean isReentrant, Object receiver, Object[] arguments) {
    if (instance != null && instance != receiver) {
      return null;
    }
    if (role == Role.REPLACEMENT) {
      return new Invocation(owner, state);
    }
    if (isReentrant || filter != null && !filter.test(receiver, arguments)) {
      return null;
    }
    return WatchInvocation.begin((Watch) owner, this, state, receiver, arguments);
  }
}
