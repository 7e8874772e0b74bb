package fusee.jvm.instrumentation;

import java.io.IOException;
import java.io.InputStream;
import java.lang.reflect.Constructor;
import java.lang.reflect.Executable;
import java.lang.reflect.Modifier;
import java.util.Arrays;
import java.util.LinkedHashSet;
import java.util.Set;
import java.util.regex.Pattern;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.TypeInsnNode;

/** Which methods a watch can see. */
public final class WatchableMethods {
  /** What runs before a handler can detect its own re-entry, and what switches virtual threads. */
  private static final Pattern NEEDED_BY_HANDLERS = Pattern.compile(
      "java\\.lang\\.(ThreadLocal|VirtualThread|ref\\.(Weak)?Reference)\\b.*"
          + "|java\\.lang\\.Thread/(threadLocals|setThreadLocals|isVirtual)"
          + "|java\\.lang\\.(Boolean|Byte|Character|Short|Integer|Long|Float|Double|Number)/<init>"
          + "|jdk\\.internal\\.vm\\..*"
          + "|fusee\\.jvm\\..*");

  private WatchableMethods() {}

  /** Returns why the calls of {@code method} cannot be recorded, as the end of a sentence, or null. */
  public static String findObstacle(Executable method) {
    Class<?> type = method.getDeclaringClass();
    if (Modifier.isNative(method.getModifiers())) {
      return "is native, so it has no bytecode";
    }
    if (Modifier.isAbstract(method.getModifiers())) {
      return "is abstract, so it has no bytecode";
    }
    if (type.getClassLoader() == null && isIntrinsic(method)) {
      return "is an intrinsic, so compiled code does not call it";
    }
    if (NEEDED_BY_HANDLERS.matcher(type.getName() + "/" + (method instanceof Constructor ? "<init>" : method.getName())).matches()) {
      return "is part of the mechanism that records calls";
    }
    return Instrumenter.isModifiable(type) ? null : "is in a class that the JVM cannot retransform, such as a lambda's";
  }

  /**
   * Loads and returns the classes nested in {@code outer} that it instantiates, without initializing them.
   * The JVM loads a closure that was compiled ahead of time only when it is first created.
   */
  public static Set<Class<?>> loadClosureClasses(Class<?> outer) throws IOException {
    Set<Class<?>> classes = new LinkedHashSet<>();
    String name = outer.getName().replace('.', '/');
    try (InputStream classFile = outer.getResourceAsStream("/" + name + ".class")) {
      if (classFile == null) {
        return classes;
      }
      for (MethodNode method : Bytecode.readClass(classFile.readAllBytes()).methods) {
        for (AbstractInsnNode node : method.instructions) {
          if (node.getOpcode() == Opcodes.NEW && ((TypeInsnNode) node).desc.startsWith(name + "$")) {
            try {
              classes.add(Class.forName(((TypeInsnNode) node).desc.replace('/', '.'), false, outer.getClassLoader()));
            } catch (ClassNotFoundException | LinkageError unloadable) {
              // A class that cannot be loaded is never called.
            }
          }
        }
      }
    }
    for (Class<?> nested : Set.copyOf(classes)) {
      classes.addAll(loadClosureClasses(nested));
    }
    return classes;
  }

  private static boolean isIntrinsic(Executable method) {
    return Arrays.stream(method.getDeclaredAnnotations())
        .anyMatch(annotation -> annotation.annotationType().getName().equals("jdk.internal.vm.annotation.IntrinsicCandidate"));
  }
}
