package fusee.jvm.instrumentation;

import java.lang.ref.WeakReference;

/** Sends calls of a replaced Clojure function to its replacement. */
public final class Forward implements Binding {
  enum Scope {
    STATIC_CALLS,
    ALL_INSTANCES,
    ONE_INSTANCE
  }

  final Scope scope;
  final Object owner;
  final Object instance;
  final Object target;
  /** Weak, so that a definition that nothing calls any more can be unloaded. */
  private final WeakReference<Class<?>> wovenClass;

  private Forward(Scope scope, Class<?> wovenClass, Object instance, Object owner, Object target) {
    this.scope = scope;
    this.wovenClass = new WeakReference<>(wovenClass);
    this.instance = instance;
    this.owner = owner;
    this.target = target;
  }

  /** Sends the directly linked calls of {@code functionClass} to the {@code IFn} {@code target}. */
  public static Forward ofStaticCalls(Class<?> functionClass, Object target) {
    return new Forward(Scope.STATIC_CALLS, functionClass, null, null, target);
  }

  /**
   * Sends the calls of {@code instance}, or if that is null of any instance of {@code functionClass},
   * to {@code target}, except during a {@code REPLACEMENT} subscription of {@code owner}.
   */
  public static Forward ofInstanceCalls(Class<?> functionClass, Object instance, Object owner, Object target) {
    return new Forward(instance == null ? Scope.ALL_INSTANCES : Scope.ONE_INSTANCE, functionClass, instance, owner, target);
  }

  @Override
  public Class<?> getWovenClass() {
    return wovenClass.get();
  }
}
