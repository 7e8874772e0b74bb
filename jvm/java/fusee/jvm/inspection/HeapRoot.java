package fusee.jvm.inspection;

/** Where a reference path starts. None of these holds the value. */
public sealed interface HeapRoot {
  record Var(Object var) implements HeapRoot {}

  record StaticField(Class<?> declaringClass, String name) implements HeapRoot {}

  /** The thread object itself, which holds its thread-locals and its {@code Runnable}. */
  record LiveThread(Thread thread) implements HeapRoot {}

  record StackLocal(Thread thread, StackTraceElement frame) implements HeapRoot {}

  record JniGlobal() implements HeapRoot {}
}
