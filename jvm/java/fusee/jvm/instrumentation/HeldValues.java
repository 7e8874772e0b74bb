package fusee.jvm.instrumentation;

import java.lang.ref.Reference;
import java.lang.ref.SoftReference;
import java.lang.ref.WeakReference;

/**
 * Holds the host's values without being able to exhaust its heap: a seq that may still grow weakly,
 * a small scalar strongly, and anything else softly.
 */
public final class HeldValues {
  /** The language's test for lazy seqs. It must realize nothing. */
  public interface SeqInspector {
    /** Returns whether {@code value} is or holds a lazy seq that is not realized to its end within {@code maxCellCount} cells. */
    boolean mayGrow(Object value, int maxCellCount);
  }

  /** Cells inspected on every call of a watched method, and once a call has been recorded. */
  private static final int ENTRY_CELL_COUNT = 16;
  private static final int RECORDED_CELL_COUNT = 2_000;
  private static final int MAX_STRONG_STRING_LENGTH = 256;

  private static final class Weak extends WeakReference<Object> {
    Weak(Object value) {
      super(value);
    }
  }

  private static final class Soft extends SoftReference<Object> {
    Soft(Object value) {
      super(value);
    }
  }

  private HeldValues() {}

  /** Returns the value that {@code held} holds, or {@code collected} if the garbage collector has taken it. */
  public static Object get(Object held, Object collected) {
    if (!(held instanceof Soft || held instanceof Weak)) {
      return held;
    }
    Object value = ((Reference<?>) held).get();
    return value == null ? collected : value;
  }

  static Object hold(Object value, SeqInspector inspector) {
    if (value == null
        || value instanceof Long
        || value instanceof Integer
        || value instanceof Double
        || value instanceof Boolean
        || value instanceof String text && text.length() <= MAX_STRONG_STRING_LENGTH) {
      return value;
    }
    return inspector.mayGrow(value, ENTRY_CELL_COUNT) ? new Weak(value) : new Soft(value);
  }

  /** Returns a soft reference in place of a weak one whose seq has been realized to its end since. */
  static Object strengthen(Object held, SeqInspector inspector) {
    Object value = held instanceof Weak weak ? weak.get() : null;
    return value == null || inspector.mayGrow(value, RECORDED_CELL_COUNT) ? held : new Soft(value);
  }

  static void strengthenAll(Object[] held, SeqInspector inspector) {
    for (int index = 0; index < held.length; index++) {
      held[index] = strengthen(held[index], inspector);
    }
  }
}
