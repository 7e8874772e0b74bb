package fusee.jvm.evaluation;

import java.lang.ref.Reference;
import java.lang.ref.ReferenceQueue;
import java.lang.ref.WeakReference;

/** Holds a part of an eval's result: strongly while it runs, softly once it has completed, and weakly after eviction. */
final class RetainedReference<T> {
  static final class Soft<T> extends NonExpiringReference<T> {
    final long evaluationId;

    private Soft(T value, long evaluationId, ReferenceQueue<Object> queue) {
      super(value, queue);
      this.evaluationId = evaluationId;
    }
  }

  private T strong;
  private Reference<T> reference;

  RetainedReference(T value) {
    strong = value;
  }

  /** Returns null once the value has been collected. */
  synchronized T get() {
    return reference == null ? strong : reference.get();
  }

  /** {@code queue} receives a {@link Soft} when the JVM clears it. */
  synchronized void soften(long evaluationId, ReferenceQueue<Object> queue) {
    if (reference == null) {
      reference = new Soft<>(strong, evaluationId, queue);
      strong = null;
    }
  }

  /** Holds a softly held value strongly again. Returns false if it is not softly held. */
  synchronized boolean strengthen() {
    strong = reference instanceof Soft<T> soft ? soft.get() : strong;
    boolean wasSoft = reference != null && strong != null;
    reference = wasSoft ? null : reference;
    return wasSoft;
  }

  synchronized void weaken() {
    reference = new WeakReference<>(get());
    strong = null;
  }
}
