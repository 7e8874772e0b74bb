package fusee.jvm.printing;

import java.lang.reflect.Member;
import java.nio.Buffer;
import java.util.List;
import java.util.concurrent.Executor;

/** Classifies types by what their {@code toString} can include. */
public final class ObjectText {
  /** These refer to much of the heap, and print only a name or a few numbers. */
  private static final List<Class<?>> RUNTIME_STRUCTURES =
      List.of(Class.class, ClassLoader.class, Module.class, Thread.class, ThreadGroup.class, Member.class);

  private static final ClassValue<Boolean> IS_INDEPENDENT =
      new ClassValue<>() {
        @Override
        protected Boolean computeValue(Class<?> type) {
          try {
            Class<?> owner = type.getMethod("toString").getDeclaringClass();
            if (owner == Object.class) {
              // Object.toString calls hashCode.
              return type.getMethod("hashCode").getDeclaringClass() == Object.class;
            }
            boolean printsCounts = Executor.class.isAssignableFrom(owner) || (Buffer.class.isAssignableFrom(owner) && !CharSequence.class.isAssignableFrom(owner));
            return owner.getClassLoader() == null && (printsCounts || isRuntimeStructure(owner));
          } catch (NoSuchMethodException | LinkageError signatureWithAbsentType) {
            return false;
          }
        }
      };

  private ObjectText() {}

  /** Whether the length of an instance's {@code toString}, and the work to build it, are independent of its fields. */
  public static boolean isIndependentOfContent(Class<?> type) {
    return IS_INDEPENDENT.get(type);
  }

  public static boolean isRuntimeStructure(Class<?> type) {
    for (Class<?> structure : RUNTIME_STRUCTURES) {
      if (structure.isAssignableFrom(type)) {
        return true;
      }
    }
    return false;
  }
}
