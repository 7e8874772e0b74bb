package fusee.jvm.inspection;

import fusee.jvm.evaluation.HeapUsage;
import fusee.jvm.support.RequestException;
import java.lang.ref.SoftReference;
import java.util.IdentityHashMap;
import java.util.Map;
import java.util.function.Predicate;

/**
 * Traverses the heap breadth first while the host runs, and credits each object to its nearest root.
 * It reads fields and calls nothing, so it realizes no lazy value.
 *
 * <p>An exact visited set would take a fifth of the heap. Instead, only some objects become nodes of a
 * {@link WalkTree}; the others are visited inline, depth first, on a small budget from the nearest node.
 * Each reference of a node costs at most one budget and a node is expanded once, so time is linear on
 * any graph, and no object is missed. A {@link VisitFilter} keeps an object from being counted twice.
 */
final class HeapWalk {
  /** The weight of a distinct target. A further reference to one weighs 1, so that it still has a path. */
  static final long TARGET_WEIGHT = 1L << 32;
  /** Up to this many nodes, every object is one, so that paths near the roots are the shortest. */
  private static final int MAX_EXACT_NODE_COUNT = 200_000;
  private static final int INLINE_BUDGET = 64;
  /** Revisits exhaust the budget sooner, which turns shared and cyclic structure into nodes. */
  private static final int REVISIT_COST = 8;
  private static final int MAX_INLINE_SLOT_COUNT = 16;
  /** Leaves room in a route for two more steps. */
  private static final long MAX_INLINE_RADIX = 1L << 52;
  /** An object of this size is always a node, so that no error of the filter loses its bytes. */
  private static final long LARGE_OBJECT_BYTES = 4096;
  private static final int HEAP_BYTES_PER_FILTER_BYTE = 32;
  private static final int CANCELLATION_CHECK_INTERVAL = 1 << 14;

  private final Predicate<Class<?>> isBarrier;
  /** Null to weigh objects by their size. */
  private final Predicate<Object> isTarget;
  private final Map<Class<?>, ObjectLayout> layouts = new IdentityHashMap<>();
  /** Soft, because a node may be the head of a lazy seq that the host is consuming. */
  private final SoftReference<WalkTree> tree = new SoftReference<>(new WalkTree());
  private final VisitFilter filter;
  private final long maxNodeCount;
  private final Object[] inlinePath = new Object[INLINE_BUDGET + 2];

  private long remainingExactNodeCount;
  private long objectCount;
  private long byteCount;
  private int visitCount;
  private boolean isComplete = true;
  private int nextNode;
  private int currentNode;
  /** What the objects that were visited inline from {@code currentNode} weigh. */
  private long inlineWeight;
  /** The child of {@code currentNode} that stands for the targets found from it. */
  private int targetNode;
  private int budget;

  HeapWalk(Predicate<Class<?>> isBarrier, Predicate<Object> isTarget) {
    this.isBarrier = isBarrier;
    this.isTarget = isTarget;
    long usedBytes = HeapUsage.getUsedBytes();
    // The used bytes include garbage, so some memory is available even when none is free.
    long availableBytes = Math.max(HeapUsage.getFreeBytes() / 2, Runtime.getRuntime().maxMemory() / 50);
    filter = new VisitFilter(Math.min(usedBytes / HEAP_BYTES_PER_FILTER_BYTE, availableBytes / 2));
    maxNodeCount = Math.min(availableBytes / WalkTree.BYTES_PER_NODE, 1 << 28);
    remainingExactNodeCount = Math.min(MAX_EXACT_NODE_COUNT, maxNodeCount / 8);
  }

  /** Returns the root's node. {@code isForced} expands {@code value} even if it is a barrier. */
  int addRoot(Object value, boolean isForced) {
    ObjectLayout layout = getLayout(value);
    boolean isNew = getTree().find(value) == WalkTree.NONE;
    int node = getTree().add(value, WalkTree.NONE, 0, isNew && (isForced || !layout.isBarrier));
    boolean isUncounted = filter.add(System.identityHashCode(value)) || (isNew && layout.getSize(value) >= LARGE_OBJECT_BYTES);
    long size = isUncounted ? countObject(layout.getSize(value)) : 0;
    getTree().addWeight(node, isTarget == null ? size : isTarget.test(value) ? getTargetWeight(isUncounted) : 0);
    return node;
  }

  /** Visits everything that the roots added so far lead to. */
  void expandAll() {
    for (; isComplete && nextNode < getTree().size(); nextNode++) {
      if (getTree().isExpandable(nextNode)) {
        expand(nextNode);
      }
    }
  }

  /** Returns false if the walk reached its memory limit. */
  boolean isComplete() {
    return isComplete;
  }

  long getObjectCount() {
    return objectCount;
  }

  long getByteCount() {
    return byteCount;
  }

  WalkTree getTree() {
    WalkTree current = tree.get();
    if (current == null) {
      throw new RequestException("The heap analysis was stopped, because the host needed its memory. (__r/instances) lists the largest classes.");
    }
    return current;
  }

  ObjectLayout getLayout(Object object) {
    ObjectLayout layout = layouts.get(object.getClass());
    if (layout == null) {
      layout = new ObjectLayout(object, isBarrier.test(object.getClass()));
      layouts.put(object.getClass(), layout);
    }
    return layout;
  }

  /** A route is the slots from one node to the next, as a mixed-radix number with a leading 1. */
  static int getRouteBase(int slotCount) {
    return Math.max(2, slotCount);
  }

  private void expand(int node) {
    currentNode = node;
    targetNode = WalkTree.NONE;
    inlineWeight = 0;
    Object object = getTree().getObject(node);
    ObjectLayout layout = getLayout(object);
    int slotCount = layout.countSlots(object);
    for (int slot = 0; slot < slotCount && isComplete; slot++) {
      Object child = layout.readSlot(object, slot);
      if (child != null) {
        budget = INLINE_BUDGET;
        visit(child, slot, getRouteBase(slotCount), 0);
      }
    }
    getTree().addWeight(node, inlineWeight);
  }

  /** {@code route} leads from the current node to {@code object}, and {@code radix} is its next digit's value. */
  private void visit(Object object, long route, long radix, int depth) {
    if (++visitCount % CANCELLATION_CHECK_INTERVAL == 0) {
      Cancellation.throwIfCancelled();
    }
    ObjectLayout layout = getLayout(object);
    long size = layout.getSize(object);
    int slotCount = layout.isBarrier ? 0 : layout.countSlots(object);
    // A ThreadLocal is a node so that a path can name the root that holds it.
    boolean mustBeNode = !layout.isBarrier && (size >= LARGE_OBJECT_BYTES || slotCount > MAX_INLINE_SLOT_COUNT || object instanceof ThreadLocal);
    boolean isInterior = slotCount > 0 && !layout.hasOnlyLeaves;
    boolean isNew = filter.add(System.identityHashCode(object));
    boolean isExpanded = !isNew && (mustBeNode || isInterior) && (isOnInlinePath(object, depth) || getTree().find(object) != WalkTree.NONE);
    isNew |= mustBeNode && !isExpanded;
    if (isTarget != null && isTarget.test(object)) {
      recordTarget(object, route + radix, isNew);
    }
    long countedSize = isNew ? countObject(size) : 0;
    long weight = isTarget == null ? countedSize : 0;
    if (isExpanded) {
      return;
    }
    if (isInterior) {
      budget -= isNew ? 1 : REVISIT_COST;
    }
    if (mustBeNode || (isInterior && (budget < 0 || radix > MAX_INLINE_RADIX || remainingExactNodeCount > 0))) {
      remainingExactNodeCount--;
      getTree().addWeight(addNode(object, route + radix, true), weight);
      return;
    }
    inlineWeight += weight;
    inlinePath[depth] = object;
    for (int slot = 0; slot < slotCount; slot++) {
      Object child = layout.readSlot(object, slot);
      if (child != null) {
        visit(child, route + slot * radix, radix * getRouteBase(slotCount), depth + 1);
      }
    }
    inlinePath[depth] = null;
  }

  private boolean isOnInlinePath(Object object, int depth) {
    for (int index = depth - 1; index >= 0; index--) {
      if (inlinePath[index] == object) {
        return true;
      }
    }
    return false;
  }

  private void recordTarget(Object target, long route, boolean isNew) {
    if (targetNode == WalkTree.NONE) {
      targetNode = addNode(target, route, false);
    } else if (!isNew) {
      return;
    }
    getTree().addWeight(targetNode, getTargetWeight(isNew));
  }

  private static long getTargetWeight(boolean isNew) {
    return isNew ? TARGET_WEIGHT : 1;
  }

  private int addNode(Object object, long route, boolean isExpandable) {
    int node = getTree().add(object, currentNode, route, isExpandable);
    isComplete &= node < maxNodeCount;
    return node;
  }

  private long countObject(long size) {
    byteCount += size;
    objectCount++;
    return size;
  }
}
