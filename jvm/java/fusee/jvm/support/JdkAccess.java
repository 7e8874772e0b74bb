package fusee.jvm.support;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Map;

/** Reads private state. Start-up opens the packages of java.base to these classes, but not to Clojure code. */
public final class JdkAccess {
  private static final ClassValue<Field[]> REFERENCE_FIELDS =
      new ClassValue<>() {
        @Override
        protected Field[] computeValue(Class<?> type) {
          List<Field> fields = new ArrayList<>();
          for (Class<?> owner = type; owner != null; owner = owner.getSuperclass()) {
            addReferenceFields(owner, fields);
          }
          return fields.toArray(new Field[0]);
        }
      };

  private static final ClassValue<Field[]> COLLECTION_FIELDS =
      new ClassValue<>() {
        @Override
        protected Field[] computeValue(Class<?> type) {
          return Arrays.stream(getReferenceFields(type)).filter(field -> isCollectionType(field.getType())).toArray(Field[]::new);
        }
      };

  private JdkAccess() {}

  /** Returns the accessible instance fields of {@code type} that are not primitive, inherited ones included. */
  public static Field[] getReferenceFields(Class<?> type) {
    return REFERENCE_FIELDS.get(type);
  }

  /** Returns those of {@link #getReferenceFields} through which a view can wrap any collection or map. */
  public static Field[] getCollectionFields(Class<?> type) {
    return COLLECTION_FIELDS.get(type);
  }

  /** Returns false only if no thread holds the monitor of {@code object}. It never blocks. */
  public static boolean mayBeLocked(Object object) throws Throwable {
    // HotSpot keeps the lock state in the two low bits of an object's first word: 01 is unlocked.
    return ((long) MarkWord.READER.invokeExact(object, 0L) & 3) != 1;
  }

  private static boolean isCollectionType(Class<?> type) {
    return Modifier.isAbstract(type.getModifiers()) && (Collection.class.isAssignableFrom(type) || Map.class.isAssignableFrom(type));
  }

  private static void addReferenceFields(Class<?> owner, List<Field> fields) {
    try {
      for (Field field : owner.getDeclaredFields()) {
        if (!Modifier.isStatic(field.getModifiers()) && !field.getType().isPrimitive() && field.trySetAccessible()) {
          fields.add(field);
        }
      }
    } catch (LinkageError fieldOfAbsentType) {
      // A library with an optional dependency has such classes. Reflection cannot list their fields.
    }
  }

  private static final class MarkWord {
    static final MethodHandle READER;

    static {
      try {
        Object unsafe = PrivateFields.getUnsafe();
        MethodType type = MethodType.methodType(long.class, Object.class, long.class);
        READER = MethodHandles.lookup().findVirtual(unsafe.getClass(), "getLongVolatile", type).bindTo(unsafe);
      } catch (ReflectiveOperationException error) {
        throw new IllegalStateException("this JDK has no jdk.internal.misc.Unsafe.getLongVolatile", error);
      }
    }
  }
}
