package fusee.jvm.instrumentation;

import fusee.jvm.support.RequestException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.function.BiConsumer;

/** Keeps the bytecode of loaded classes in step with their bindings. The natives are in src/runtime/instrumentation. */
public final class Instrumenter {
  private static final ClassValue<ClassPlan> PLANS =
      new ClassValue<>() {
        @Override
        protected ClassPlan computeValue(Class<?> type) {
          return new ClassPlan();
        }
      };
  private static final Set<Class<?>> WOVEN_CLASSES = Collections.newSetFromMap(new WeakHashMap<>());

  /** Gets the class files that the JVM hands over during {@link #readClassFiles}. */
  private static volatile BiConsumer<Class<?>, byte[]> classFileReader;
  private static volatile String weavingError;

  private Instrumenter() {}

  /**
   * Replaces the bindings {@code removed} by {@code added}, in one retransformation. If that fails it
   * throws a {@link RequestException}, and every class is as it was.
   */
  public static synchronized void update(Collection<? extends Binding> removed, Collection<? extends Binding> added) {
    String error = apply(removed, added);
    if (error != null) {
      apply(added, removed);
      throw new RequestException("The bytecode cannot be instrumented: " + error + ".");
    }
  }

  /** Retransforms {@code classes} as they are, which discards their compiled code. Skips unmodifiable ones. */
  public static synchronized void retransformUnchanged(Class<?>[] classes) {
    String error = retransform(Arrays.stream(classes).filter(Instrumenter::isModifiable).toList());
    if (error != null) {
      throw new RequestException("The JVM refused a retransformation: " + error + ".");
    }
  }

  /** Returns the class file of each of {@code classes}, without Fusee's weaving. */
  public static synchronized Map<Class<?>, byte[]> readClassFiles(Class<?>[] classes) {
    Map<Class<?>, byte[]> classFiles = Collections.synchronizedMap(new WeakHashMap<>());
    classFileReader = classFiles::put;
    try {
      retransformUnchanged(classes);
    } finally {
      classFileReader = null;
    }
    return classFiles;
  }

  /** False for arrays, hidden classes such as lambdas, and a few classes of the JDK. */
  public static native boolean isModifiable(Class<?> type);

  static native Class<?> defineBootClass(byte[] classFile);

  /** Returns the name of the JVMTI error, or null. */
  private static native String retransformClasses(Object[] classes);

  /** Whether the JVM calls {@link #transform}. */
  private static native void setTransformEnabled(boolean isEnabled);

  /** Returns the cause of a failure, or null. */
  private static String apply(Collection<? extends Binding> removed, Collection<? extends Binding> added) {
    Set<Class<?>> classes = new LinkedHashSet<>();
    editBindings(removed, classes, List::remove);
    editBindings(added, classes, List::add);
    List<Class<?>> outdated = new ArrayList<>();
    for (Class<?> type : classes) {
      ClassPlan plan = PLANS.get(type);
      if (plan.refresh()) {
        outdated.add(type);
      }
      if (plan.spec.isEmpty()) {
        WOVEN_CLASSES.remove(type);
      } else {
        WOVEN_CLASSES.add(type);
      }
    }
    return retransform(outdated);
  }

  private static void editBindings(
      Collection<? extends Binding> bindings, Set<Class<?>> editedClasses, BiConsumer<List<Binding>, Binding> edit) {
    for (Binding binding : bindings) {
      Class<?> type = binding.getWovenClass();
      if (type != null) {
        edit.accept(PLANS.get(type).bindings, binding);
        editedClasses.add(type);
      }
    }
  }

  private static String retransform(List<Class<?>> classes) {
    if (classes.isEmpty()) {
      return null;
    }
    weavingError = null;
    setTransformEnabled(true);
    try {
      String jvmError = retransformClasses(classes.toArray());
      return weavingError != null ? weavingError : jvmError;
    } finally {
      // While a class is woven, another agent's retransformation of it must weave it again.
      setTransformEnabled(!WOVEN_CLASSES.isEmpty());
    }
  }

  /** Called by the JVM for a class that any agent retransforms. Returns null to leave {@code classFile} as it is. */
  static byte[] transform(Class<?> type, byte[] classFile) {
    BiConsumer<Class<?>, byte[]> reader = classFileReader;
    if (reader != null) {
      reader.accept(type, classFile);
    }
    ClassPlan.Spec spec = PLANS.get(type).spec;
    try {
      return spec.isEmpty() ? null : ClassWeaver.weave(classFile, spec);
    } catch (Throwable error) {
      weavingError = type.getName() + ": " + error;
      return null;
    }
  }
}
