package fusee.jvm.inspection;

import fusee.jvm.natives.Library;
import fusee.jvm.support.PrivateFields;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles.Lookup;
import java.lang.invoke.MethodType;
import java.util.ArrayList;
import java.util.List;

/**
 * Reads any field of any object. Reflection cannot: it loads each field's type, hides some fields,
 * and is denied most modules. The natives are in src/runtime/inspection/fields.rs.
 */
public final class ObjectFields {
  /** {@code descriptor} is the field's type, as a class file spells it. */
  public record Field(Class<?> declaringClass, String name, String descriptor) {
    boolean isReference() {
      return descriptor.length() > 1;
    }
  }

  public record FieldValue(Field field, Object value) {}

  private static final Lookup TRUSTED_LOOKUP = getTrustedLookup();
  private static final MethodHandle FIELD_OFFSET = findUnsafeMethod("objectFieldOffset", long.class, Class.class, String.class);
  private static final MethodHandle GET_REFERENCE = findUnsafeMethod("getReference", Object.class, Object.class, long.class);
  private static final MethodHandle ARRAY_INDEX_SCALE = findUnsafeMethod("arrayIndexScale", int.class, Class.class);

  private ObjectFields() {}

  /** Returns the instance fields of {@code object}, a subclass's before its superclass's. */
  public static List<FieldValue> readInstanceFields(Object object) throws Throwable {
    List<FieldValue> values = new ArrayList<>();
    for (Field field : listInstanceFields(object.getClass())) {
      Object value = field.isReference()
          ? readReference(object, getOffset(field))
          : TRUSTED_LOOKUP.findGetter(field.declaringClass, field.name, getPrimitiveType(field)).invoke(object);
      values.add(new FieldValue(field, value));
    }
    return values;
  }

  /** Returns the static fields that {@code type} declares, or none if it has not been initialized. */
  public static List<FieldValue> readStaticFields(Class<?> type) throws Throwable {
    List<FieldValue> values = new ArrayList<>();
    if (Library.isInitialized(type)) {
      for (Field field : listDeclaredFields(type, true)) {
        Object value = field.isReference()
            ? readStaticReference(type, field.name, field.descriptor)
            : TRUSTED_LOOKUP.findStaticGetter(type, field.name, getPrimitiveType(field)).invoke();
        values.add(new FieldValue(field, value));
      }
    }
    return values;
  }

  /** Returns a handle for a static method, whatever its access and its module. */
  public static MethodHandle findStaticMethod(Class<?> owner, String name, MethodType type) throws ReflectiveOperationException {
    return TRUSTED_LOOKUP.findStatic(owner, name, type);
  }

  static List<Field> listInstanceFields(Class<?> type) {
    List<Field> fields = new ArrayList<>();
    for (Class<?> owner = type; owner != null; owner = owner.getSuperclass()) {
      fields.addAll(listDeclaredFields(owner, false));
    }
    return fields;
  }

  static List<Field> listDeclaredFields(Class<?> type, boolean isStatic) {
    Object[] pairs = getDeclaredFields(type, isStatic);
    List<Field> fields = new ArrayList<>();
    for (int index = 0; index < pairs.length; index += 2) {
      fields.add(new Field(type, (String) pairs[index], (String) pairs[index + 1]));
    }
    return fields;
  }

  static long getOffset(Field field) {
    try {
      return (long) FIELD_OFFSET.invokeExact(field.declaringClass, field.name);
    } catch (Throwable error) {
      throw rethrow(error);
    }
  }

  /** {@code offset} must be that of a reference field of {@code object}, or the JVM crashes. */
  static Object readReference(Object object, long offset) {
    try {
      return (Object) GET_REFERENCE.invokeExact(object, offset);
    } catch (Throwable error) {
      throw rethrow(error);
    }
  }

  static int getElementSize(Class<?> arrayType) {
    try {
      return (int) ARRAY_INDEX_SCALE.invokeExact(arrayType);
    } catch (Throwable error) {
      throw rethrow(error);
    }
  }

  /** Returns the shallow size in bytes. */
  static native long getObjectSize(Object object);

  /** {@code type} must be initialized, or this initializes it. */
  static native Object readStaticReference(Class<?> type, String name, String descriptor);

  /** Returns the name and then the descriptor of each field. */
  private static native Object[] getDeclaredFields(Class<?> type, boolean isStatic);

  private static Class<?> getPrimitiveType(Field field) {
    return MethodType.fromMethodDescriptorString("()" + field.descriptor, null).returnType();
  }

  private static Lookup getTrustedLookup() {
    try {
      java.lang.reflect.Field field = Lookup.class.getDeclaredField("IMPL_LOOKUP");
      field.setAccessible(true);
      return (Lookup) field.get(null);
    } catch (ReflectiveOperationException error) {
      throw new IllegalStateException(error);
    }
  }

  private static MethodHandle findUnsafeMethod(String name, Class<?> returnType, Class<?>... parameterTypes) {
    try {
      Object unsafe = PrivateFields.getUnsafe();
      return TRUSTED_LOOKUP.findVirtual(unsafe.getClass(), name, MethodType.methodType(returnType, parameterTypes)).bindTo(unsafe);
    } catch (ReflectiveOperationException error) {
      throw new IllegalStateException(error);
    }
  }

  /** The handles declare no checked exception. An error passes unchanged, because it may be a cancellation. */
  private static RuntimeException rethrow(Throwable thrown) {
    if (thrown instanceof Error error) {
      throw error;
    }
    return (RuntimeException) thrown;
  }
}
