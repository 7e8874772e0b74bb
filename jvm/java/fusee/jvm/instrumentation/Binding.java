package fusee.jvm.instrumentation;

/** One reason to weave a class. */
public sealed interface Binding permits Subscription, Forward {
  /** Returns the class to weave, or null if it has been unloaded. */
  Class<?> getWovenClass();
}
