package fusee.jvm.inspection;

import java.security.CodeSource;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.Deque;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.WeakHashMap;

/** Loaded classes and the heap, as JVMTI sees them. The natives are in src/runtime/inspection. */
public final class Inspector {
  private static final Set<Class<?>> EXPANDED_CLASSES =
      Collections.synchronizedSet(Collections.newSetFromMap(new WeakHashMap<>()));

  private Inspector() {}

  /** Returns every loaded class. */
  public static native Object[] listLoadedClasses();

  /** Returns the name of the file that {@code type} was compiled from, without its directories, or null. */
  public static native String getSourceFile(Class<?> type);

  /** Returns the classes that name a var, or the class that a direct call to it is linked to. */
  public static native Object[] findReferrers(String namespace, String name, String linkedClassName);

  /** Returns the binary names of the classes in the constant pool of {@code type}. */
  public static native Object[] listReferencedClasses(Class<?> type);

  /**
   * Collects garbage, fills {@code counts} and {@code sizes} for each of {@code classes}, and returns
   * up to {@code instanceLimit} of their instances. It pauses the JVM.
   */
  public static native Object[] takeCensus(Object[] classes, long[] counts, long[] sizes, int instanceLimit);

  /** Returns the loaded classes by name. Of several with one name, it has the one in {@code preferred}, or else any. */
  public static Map<String, Class<?>> indexLoadedClasses(Collection<Class<?>> preferred) {
    Map<String, Class<?>> classes = new HashMap<>();
    preferred.forEach(type -> classes.put(type.getName(), type));
    for (Object type : listLoadedClasses()) {
      classes.putIfAbsent(((Class<?>) type).getName(), (Class<?>) type);
    }
    return classes;
  }

  private static native Object[] findReferences(
      Class<?> type, String namespace, String name, String linkedClassName);

  /** Returns "LINE METHOD" for each instruction of {@code type} that refers to a var. */
  public static Object[] findSites(Class<?> type, String namespace, String name, String linkedClassName) {
    try {
      // JVMTI lists the methods of linked classes only. This links without initializing.
      type.getDeclaredConstructors();
    } catch (LinkageError unloadable) {
      // A class that cannot be linked cannot call the var.
      return new Object[0];
    }
    return findReferences(type, namespace, name, linkedClassName);
  }

  /**
   * Loads, without initializing them, the closures of code that was compiled ahead of time. The
   * JVM loads one only when it is first made, and until then its calls cannot be seen.
   */
  public static void loadClosures(boolean includesClojure, Class<?>... compiledTypes) {
    Deque<Object> pending = new ArrayDeque<>(Arrays.asList(listLoadedClasses()));
    while (pending.poll() instanceof Class<?> outer) {
      boolean isCandidate =
          outer.getClassLoader() != null
              && (includesClojure || !outer.getName().startsWith("clojure."))
              && hasCodeSource(outer)
              && isSubtypeOfAny(outer, compiledTypes);
      if (!isCandidate || EXPANDED_CLASSES.contains(outer)) {
        continue;
      }
      for (Object name : listReferencedClasses(outer)) {
        try {
          if (((String) name).startsWith(outer.getName() + "$")) {
            pending.add(Class.forName((String) name, false, outer.getClassLoader()));
          }
        } catch (ClassNotFoundException | LinkageError unloadable) {
          // A class that cannot be loaded cannot call the var.
        }
      }
      EXPANDED_CLASSES.add(outer);
    }
  }

  private static boolean hasCodeSource(Class<?> type) {
    CodeSource source = type.getProtectionDomain().getCodeSource();
    return source != null && source.getLocation() != null;
  }

  private static boolean isSubtypeOfAny(Class<?> type, Class<?>[] supertypes) {
    for (Class<?> supertype : supertypes) {
      if (supertype.isAssignableFrom(type)) {
        return true;
      }
    }
    return false;
  }
}
