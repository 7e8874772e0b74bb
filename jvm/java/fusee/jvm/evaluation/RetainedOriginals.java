package fusee.jvm.evaluation;

import fusee.jvm.natives.Retention;
import java.lang.ref.Reference;
import java.lang.ref.ReferenceQueue;
import java.lang.ref.SoftReference;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.WeakHashMap;

/** Holds the large or mutable values that evals have replaced in the host's vars, until their memory is needed. */
public final class RetainedOriginals {
  /** Above this share of the heap, the purpose of replacing a value may be to free it. */
  private static final double FULL_SHARE = 0.8;
  private static final long MIN_LARGE_BYTES = 1024 * 1024;
  private static final ReferenceQueue<Object> CLEARED = new ReferenceQueue<>();
  private static final Map<Reference<?>, Change> CHANGES = new WeakHashMap<>();
  /** The large values that the heap guard has not yet tried to free. */
  private static final Set<SoftReference<Object>> LARGE = Collections.newSetFromMap(new WeakHashMap<>());
  private static final List<SoftReference<Object>> EXPIRED = new ArrayList<>();

  private record Change(long evaluationId, String name) {}

  private RetainedOriginals() {}

  /** {@code name} is the var or the method whose {@code value} eval {@code evaluationId} has replaced. */
  public static Reference<Object> hold(Object value, long evaluationId, String name) {
    boolean isLarge = ValueSize.exceeds(value, MIN_LARGE_BYTES);
    boolean isHeapFull = HeapUsage.getUsedBytes() > FULL_SHARE * Runtime.getRuntime().maxMemory();
    SoftReference<Object> reference = isLarge && isHeapFull ? new SoftReference<>(value, CLEARED) : new NonExpiringReference<>(value, CLEARED);
    synchronized (RetainedOriginals.class) {
      CHANGES.put(reference, new Change(evaluationId, name));
      if (isLarge) {
        LARGE.add(reference);
      }
    }
    return reference;
  }

  /** Lets the next collection free the large values that have no other reference. Returns whether there is one. */
  public static synchronized boolean expireLarge() {
    EXPIRED.addAll(LARGE);
    LARGE.clear();
    EXPIRED.forEach(NonExpiringReference::expire);
    return !EXPIRED.isEmpty();
  }

  /** Reverses {@link #expireLarge} for the values that have survived. */
  public static synchronized void renewSurvivors() {
    EXPIRED.forEach(Reference::get);
    EXPIRED.clear();
  }

  static void reportCleared() {
    for (Reference<?> cleared = CLEARED.poll(); cleared != null; cleared = CLEARED.poll()) {
      Change change = remove(cleared);
      Retention.announce(change.evaluationId(), "released — the original value of " + change.name() + " was freed because the heap was nearly full, and cannot be restored");
    }
  }

  private static synchronized Change remove(Reference<?> reference) {
    return CHANGES.remove(reference);
  }

  static synchronized List<Object> listValues() {
    List<Object> values = new ArrayList<>();
    CHANGES.keySet().stream().filter(reference -> !EXPIRED.contains(reference)).forEach(reference -> values.add(reference.get()));
    return values;
  }
}
