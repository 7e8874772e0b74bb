package fusee.jvm.inspection;

import fusee.jvm.inspection.ObjectFields.Field;
import java.lang.ref.Reference;
import java.lang.reflect.Array;
import java.util.List;

/** The size and the strong references of one class's instances. A slot is a reference field or an array element. */
final class ObjectLayout {
  private static final int ALIGNMENT_BYTES = 8;

  /** Whether a walk stops at these objects, because they lead to the rest of the heap. */
  final boolean isBarrier;
  /** Whether every slot holds a primitive array, as a string's does. */
  final boolean hasOnlyLeaves;
  private final List<Field> fields;
  private final long[] offsets;
  /** For an array class, the size of an empty array. */
  private final long baseSize;
  /** 0 unless it is an array class. */
  private final int elementSize;
  private final boolean isReferenceArray;

  ObjectLayout(Object instance, boolean isBarrier) {
    Class<?> type = instance.getClass();
    this.isBarrier = isBarrier;
    // The fields of Reference are the weak or soft referent and the collector's own lists.
    fields = type.isArray() ? List.of() : ObjectFields.listInstanceFields(type).stream()
        .filter(field -> field.isReference() && field.declaringClass() != Reference.class)
        .toList();
    offsets = fields.stream().mapToLong(ObjectFields::getOffset).toArray();
    baseSize = ObjectFields.getObjectSize(type.isArray() ? Array.newInstance(type.getComponentType(), 0) : instance);
    elementSize = type.isArray() ? ObjectFields.getElementSize(type) : 0;
    isReferenceArray = instance instanceof Object[];
    hasOnlyLeaves = !isReferenceArray && fields.stream().allMatch(field -> field.descriptor().length() == 2);
  }

  long getSize(Object object) {
    return elementSize == 0 ? baseSize : (baseSize + (long) elementSize * Array.getLength(object) + ALIGNMENT_BYTES - 1) & -ALIGNMENT_BYTES;
  }

  int countSlots(Object object) {
    return isReferenceArray ? ((Object[]) object).length : offsets.length;
  }

  Object readSlot(Object object, int slot) {
    return isReferenceArray ? ((Object[]) object)[slot] : ObjectFields.readReference(object, offsets[slot]);
  }

  /** Returns null for an array. */
  Field getField(int slot) {
    return isReferenceArray ? null : fields.get(slot);
  }
}
