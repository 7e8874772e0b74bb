package fusee.jvm.instrumentation;

import java.lang.ref.WeakReference;
import java.util.Arrays;
import java.util.function.IntFunction;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Opcodes;

/**
 * The link from woven code to Fusee: a generated class with one static field, which maps the id of
 * a handler to the handler. Woven code names only that class and interfaces of the JDK.
 */
final class Hook {
  /** In {@code java.lang}, because class loaders and modules may hide any other package. */
  static final String CLASS_NAME = "java/lang/FuseeHook";
  static final String FIELD_NAME = "handlers";
  static final String FIELD_DESCRIPTOR = "Ljava/util/function/IntFunction;";

  /** Weak, so that an id is reused once the woven class, which holds its handlers, is unloaded. */
  private static volatile WeakReference<?>[] handlers = new WeakReference<?>[64];

  static {
    ClassWriter writer = new ClassWriter(0);
    writer.visit(Opcodes.V17, Opcodes.ACC_PUBLIC | Opcodes.ACC_FINAL, CLASS_NAME, null, "java/lang/Object", null);
    writer.visitField(Opcodes.ACC_PUBLIC | Opcodes.ACC_STATIC, FIELD_NAME, FIELD_DESCRIPTOR, null, null);
    IntFunction<Object> lookup = id -> handlers[id].get();
    try {
      Instrumenter.defineBootClass(writer.toByteArray()).getField(FIELD_NAME).set(null, lookup);
    } catch (ReflectiveOperationException error) {
      throw new IllegalStateException(error);
    }
    // Loading a class calls Java methods that may be watched, so it must not precede the re-entry check.
    Invocation.IGNORED.accept(ThreadState.getCurrent(), Invocation.RETURN);
  }

  private Hook() {}

  /** Returns the id by which woven code finds {@code handler}. */
  static synchronized int register(Object handler) {
    WeakReference<?>[] table = handlers;
    int id = 0;
    while (id < table.length && table[id] != null && !table[id].refersTo(null)) {
      id++;
    }
    if (id == table.length) {
      table = Arrays.copyOf(table, 2 * id);
    }
    table[id] = new WeakReference<>(handler);
    handlers = table;
    return id;
  }
}
