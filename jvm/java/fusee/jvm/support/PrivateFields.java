package fusee.jvm.support;

import java.lang.ref.Reference;
import java.lang.reflect.Field;

/** Accesses private fields of java.base, which is open to these classes. */
public final class PrivateFields {
  private static final Field THREAD_LOCALS = find(Thread.class, "threadLocals");
  private static final Field INHERITABLE_THREAD_LOCALS = find(Thread.class, "inheritableThreadLocals");
  private static final Field TABLE = find(THREAD_LOCALS.getType(), "table");
  private static final Field ENTRY_VALUE = find(TABLE.getType().getComponentType(), "value");

  private PrivateFields() {}

  /** Returns the accessible field that {@code type} declares or inherits. */
  public static Field find(Class<?> type, String name) {
    for (Class<?> owner = type; owner != null; owner = owner.getSuperclass()) {
      for (Field field : owner.getDeclaredFields()) {
        if (field.getName().equals(name)) {
          field.setAccessible(true);
          return field;
        }
      }
    }
    throw new IllegalStateException(type.getName() + " has no field " + name + " in this JDK");
  }

  /** Returns the class of java.base that has the binary name {@code name}. */
  public static Class<?> findClass(String name) {
    try {
      return Class.forName(name);
    } catch (ClassNotFoundException error) {
      throw new IllegalStateException("this JDK has no class " + name, error);
    }
  }

  /** Returns the instance of {@code jdk.internal.misc.Unsafe}. */
  public static Object getUnsafe() throws ReflectiveOperationException {
    return findClass("jdk.internal.misc.Unsafe").getMethod("getUnsafe").invoke(null);
  }

  public static Object read(Field field, Object target) {
    try {
      return field.get(target);
    } catch (IllegalAccessException error) {
      throw new IllegalStateException(error);
    }
  }

  public static void write(Field field, Object target, Object value) {
    try {
      field.set(target, value);
    } catch (IllegalAccessException error) {
      throw new IllegalStateException(error);
    }
  }

  /** Like {@link #write}, for a final reference field, whose mutation by reflection the JDK is phasing out. */
  public static void writeFinal(Field field, Object target, Object value) {
    try {
      Object unsafe = getUnsafe();
      Class<?> type = unsafe.getClass();
      Object offset = type.getMethod("objectFieldOffset", Field.class).invoke(unsafe, field);
      type.getMethod("putReferenceVolatile", Object.class, long.class, Object.class).invoke(unsafe, target, offset, value);
    } catch (ReflectiveOperationException error) {
      throw new IllegalStateException("cannot write " + field, error);
    }
  }

  /**
   * Returns the value of {@code local} on {@code thread}, or null. Unlike {@code ThreadLocal.get} it
   * does not modify the table, so it is safe on another thread, and in an allocation callback.
   */
  @SuppressWarnings("unchecked")
  public static <T> T readThreadLocal(Thread thread, ThreadLocal<T> local) {
    Object map = read(local instanceof InheritableThreadLocal ? INHERITABLE_THREAD_LOCALS : THREAD_LOCALS, thread);
    Object table = map == null ? null : read(TABLE, map);
    if (table != null) {
      for (Reference<Object> entry : (Reference<Object>[]) table) {
        if (entry != null && entry.refersTo(local)) {
          return (T) read(ENTRY_VALUE, entry);
        }
      }
    }
    return null;
  }
}
