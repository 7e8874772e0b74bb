package fusee.jvm.evaluation;

import fusee.jvm.support.PrivateFields;
import java.lang.ref.ReferenceQueue;
import java.lang.ref.SoftReference;
import java.lang.reflect.Field;

/**
 * HotSpot clears a soft reference about one second per free megabyte after its last use, and
 * every one before it throws {@code OutOfMemoryError}. A last use in the future leaves only the latter.
 */
class NonExpiringReference<T> extends SoftReference<T> {
  private static final Field TIMESTAMP = PrivateFields.find(SoftReference.class, "timestamp");
  private static final Long FUTURE = Long.MAX_VALUE / 2;

  NonExpiringReference(T value, ReferenceQueue<Object> queue) {
    super(value, queue);
    PrivateFields.write(TIMESTAMP, this, FUTURE);
  }

  @Override
  public final T get() {
    T value = super.get();
    PrivateFields.write(TIMESTAMP, this, FUTURE);
    return value;
  }

  /** Lets the next collection clear {@code reference}, unless it is used before. */
  static void expire(SoftReference<?> reference) {
    PrivateFields.write(TIMESTAMP, reference, -FUTURE);
  }
}
