package fusee.jvm.evaluation;

import fusee.jvm.support.JdkAccess;
import fusee.jvm.support.PrivateFields;
import java.lang.reflect.Array;
import java.lang.reflect.Field;
import java.util.ArrayDeque;
import java.util.Collections;
import java.util.Deque;
import java.util.IdentityHashMap;
import java.util.Set;

/** Bounds the size of data by reading fields, so it realizes no lazy value. */
final class ValueSize {
  static final long UNKNOWN = Long.MAX_VALUE;

  private static final long OBJECT_BYTES = 48;
  private static final long REFERENCE_BYTES = 8;
  private static final Set<String> SCALARS = Set.of("java.lang.Boolean", "java.lang.Character", "java.lang.Double", "java.lang.Float",
      "java.lang.Integer", "java.lang.Long", "java.util.Date", "java.util.UUID", "clojure.lang.Keyword");
  private static final String[] CONTAINERS = {"clojure.lang.Persistent", "clojure.lang.MapEntry", "clojure.lang.Symbol", "clojure.lang.Cons",
      "clojure.lang.ChunkedCons", "clojure.lang.ArrayChunk", "clojure.lang.LazySeq", "clojure.lang.LongRange"};
  private static final String[] CODE = {"java.lang.Class", "clojure.lang.Namespace", "clojure.lang.Var"};

  private ValueSize() {}

  /** Returns an upper bound in bytes, or {@link #UNKNOWN} if {@code value} exceeds {@code limit} or may grow. */
  static long estimate(Object value, long limit) {
    Deque<Object> pending = new ArrayDeque<>();
    long bytes = 0;
    for (Object next = value; next != null; next = pending.poll()) {
      String name = next.getClass().getName();
      bytes += OBJECT_BYTES;
      if (next instanceof String text) {
        bytes += 2L * text.length();
      } else if (next instanceof Object[] array && next != value) {
        bytes += REFERENCE_BYTES * array.length;
        for (int index = 0; index < array.length && bytes <= limit; index++) {
          addIfPresent(pending, array[index]);
        }
      } else if (CallStack.startsWithAny(name, CONTAINERS)) {
        for (Field field : JdkAccess.getReferenceFields(next.getClass())) {
          // `edit` is the ownership token of a transient.
          addIfPresent(pending, field.getName().equals("edit") ? null : PrivateFields.read(field, next));
        }
      } else if (!SCALARS.contains(name)) {
        return UNKNOWN;
      }
      if (bytes > limit) {
        return UNKNOWN;
      }
    }
    return bytes;
  }

  /** Whether what {@code value} references now, apart from code and threads, may take more than {@code limit} bytes. */
  static boolean exceeds(Object value, long limit) {
    Set<Object> visited = Collections.newSetFromMap(new IdentityHashMap<>());
    Deque<Object> pending = new ArrayDeque<>();
    long bytes = 0;
    for (Object next = value; next != null && bytes <= limit; next = pending.poll()) {
      if (next instanceof Thread || next instanceof ClassLoader || CallStack.startsWithAny(next.getClass().getName(), CODE) || !visited.add(next)) {
        continue;
      }
      bytes += OBJECT_BYTES + (next.getClass().isArray() ? REFERENCE_BYTES * Array.getLength(next) : 0);
      for (int index = 0; next instanceof Object[] array && index < array.length && bytes <= limit; index++) {
        addIfPresent(pending, array[index]);
      }
      for (Field field : JdkAccess.getReferenceFields(next.getClass())) {
        addIfPresent(pending, PrivateFields.read(field, next));
      }
    }
    return bytes > limit;
  }

  private static void addIfPresent(Deque<Object> pending, Object value) {
    if (value != null) {
      pending.add(value);
    }
  }
}
