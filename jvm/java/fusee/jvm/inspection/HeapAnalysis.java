package fusee.jvm.inspection;

import fusee.jvm.inspection.ObjectFields.Field;
import fusee.jvm.natives.Library;
import fusee.jvm.support.LiveThreads;
import fusee.jvm.support.Threads;
import java.lang.ref.Reference;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.regex.Pattern;

/** Walks the heap from every root, and reports the roots that hold the most, each with a path. */
public final class HeapAnalysis {
  /** Clojure's part of the roots. Instances of {@code barriers} are not followed. */
  public record Vars(List<?> hostVars, List<?> scratchVars, Function<Object, Object> valueReader, List<Class<?>> barriers) {}

  /**
   * One reference. {@code field} is null if {@code holder} is an array, and {@code holder} is null where
   * steps are omitted. {@code threadLocalRoot} holds the ThreadLocal of which {@code holder} is an entry.
   */
  public record Step(Object holder, Field field, int index, Object value, HeapRoot threadLocalRoot) {}

  /** {@code amount} is in bytes, or is the number of distinct targets. */
  public record Holder(HeapRoot root, Object value, long amount, List<Step> path) {}

  /** {@code pauseMillis} is -1 if the stacks were not scanned. */
  public record Report(List<Holder> holders, int holderCount, long objectCount, long byteCount, boolean isComplete, long pauseMillis) {}

  /** The constants and call site caches of compiled Clojure code. */
  private static final Pattern COMPILER_FIELD = Pattern.compile("const__|__(thunk|site|cached_class)__");
  private static final List<Class<?>> JDK_BARRIERS = List.of(Class.class, ClassLoader.class, Module.class, Thread.class, ThreadGroup.class);
  /** A longer path keeps this many nodes at each end. */
  private static final int PATH_END_NODE_COUNT = 40;

  private final Vars vars;
  private final Predicate<Object> isTarget;
  private final HeapWalk walk;
  private final Map<Integer, HeapRoot> rootsByNode = new HashMap<>();
  private long pauseMillis = -1;

  /** A null {@code isTarget} weighs every object by its size. */
  private HeapAnalysis(Vars vars, Predicate<Object> isTarget) {
    this.vars = vars;
    this.isTarget = isTarget;
    walk = new HeapWalk(this::isBarrier, isTarget);
  }

  public static Report findLargest(Vars vars, boolean scansStacks, int limit) {
    return new HeapAnalysis(vars, null).run(scansStacks, limit);
  }

  public static Report findRetainersOfObject(Vars vars, Object target, boolean scansStacks, int limit) {
    return new HeapAnalysis(vars, object -> object == target).run(scansStacks, limit);
  }

  public static Report findRetainersOfClasses(Vars vars, List<Class<?>> classes, boolean scansStacks, int limit) {
    var targets = new HashSet<>(classes);
    return new HeapAnalysis(vars, object -> targets.contains(object.getClass())).run(scansStacks, limit);
  }

  /** Counts the reachable objects. */
  public static Report countObjects(Vars vars) {
    return new HeapAnalysis(vars, null).run(true, 0);
  }

  private Report run(boolean scansStacks, int limit) {
    // An object that several kinds of root lead to is credited to the kind that is walked first.
    Object[] classes = Inspector.listLoadedClasses();
    addVars(vars.hostVars);
    addStaticFields(classes, false);
    walk.expandAll();
    addStaticFields(classes, true);
    List<Thread> threads = LiveThreads.listAll();
    threads.remove(Thread.currentThread());
    threads.forEach(thread -> addRoot(new HeapRoot.LiveThread(thread), thread, true));
    walk.expandAll();
    addVars(vars.scratchVars);
    walk.expandAll();
    if (scansStacks && walk.isComplete()) {
      addStackLocals(threads);
      walk.expandAll();
    }
    return createReport(limit);
  }

  private boolean isBarrier(Class<?> type) {
    Predicate<Class<?>> isSupertype = barrier -> barrier.isAssignableFrom(type);
    return ClassNames.isFusee(type.getName()) || JDK_BARRIERS.stream().anyMatch(isSupertype) || vars.barriers.stream().anyMatch(isSupertype);
  }

  private void addRoot(HeapRoot root, Object value, boolean isForced) {
    if (value != null) {
      rootsByNode.put(walk.addRoot(value, isForced), root);
    }
  }

  private void addVars(List<?> roots) {
    roots.forEach(var -> addRoot(new HeapRoot.Var(var), vars.valueReader.apply(var), false));
  }

  private void addStaticFields(Object[] classes, boolean isPlatform) {
    for (Object element : classes) {
      Cancellation.throwIfCancelled();
      Class<?> type = (Class<?>) element;
      String name = type.getName();
      if (ClassNames.isPlatform(name) == isPlatform && !ClassNames.isFusee(name) && Library.isInitialized(type)) {
        for (Field field : ObjectFields.listDeclaredFields(type, true)) {
          if (field.isReference() && !COMPILER_FIELD.matcher(field.name()).lookingAt()) {
            addRoot(new HeapRoot.StaticField(type, field.name()), ObjectFields.readStaticReference(type, field.name(), field.descriptor()), false);
          }
        }
      }
    }
  }

  private void addStackLocals(List<Thread> threads) {
    long[] pauseNanos = new long[1];
    Object[] triples = scanStacks(threads.toArray(), threads.stream().anyMatch(Threads::isVirtual), pauseNanos);
    pauseMillis = pauseNanos[0] / 1_000_000 + 1;
    for (int index = 0; index < triples.length; index += 3) {
      if (!(triples[index + 2] instanceof StackTraceElement frame)) {
        addRoot(new HeapRoot.JniGlobal(), triples[index], false);
      } else if (!ClassNames.isFusee(frame.getClassName())) {
        addRoot(new HeapRoot.StackLocal((Thread) triples[index + 1], frame), triples[index], false);
      }
    }
  }

  /**
   * Returns the object, the thread and the frame of each local of {@code threads}, and the object and two
   * nulls for each JNI global reference. It pauses the JVM for as long as reading the stacks takes.
   */
  private static native Object[] scanStacks(Object[] threads, boolean hasVirtualThreads, long[] pauseNanos);

  private Report createReport(int limit) {
    WalkTree tree = walk.getTree();
    tree.accumulateWeights();
    List<Integer> nodes = rootsByNode.keySet().stream()
        .filter(node -> tree.getWeight(node) > 0)
        .sorted(Comparator.<Integer>comparingLong(node -> -getAmount(tree.getWeight(node))).thenComparing(node -> node))
        .toList();
    List<Holder> holders = nodes.stream()
        .limit(limit)
        .map(node -> new Holder(rootsByNode.get(node), tree.getObject(node), getAmount(tree.getWeight(node)), findPath(tree, node)))
        .toList();
    return new Report(holders, nodes.size(), walk.getObjectCount(), walk.getByteCount(), walk.isComplete(), pauseMillis);
  }

  private long getAmount(long weight) {
    return isTarget == null ? weight : weight / HeapWalk.TARGET_WEIGHT;
  }

  /** Follows the heaviest child: to a target, or for as long as it has most of the root's bytes. */
  private List<Step> findPath(WalkTree tree, int root) {
    long minWeight = isTarget == null ? tree.getWeight(root) * 2 / 3 + 1 : 1;
    List<Integer> nodes = new ArrayList<>();
    for (int node = root; !isTargetObject(tree.getObject(node)); nodes.add(node)) {
      node = tree.findHeaviestChild(node, node + 1);
      if (node == WalkTree.NONE || tree.getWeight(node) < minWeight) {
        break;
      }
    }
    List<Step> steps = new ArrayList<>();
    for (int index = 0; index < nodes.size(); index++) {
      if (index < PATH_END_NODE_COUNT || index >= nodes.size() - PATH_END_NODE_COUNT) {
        decodeRoute(tree, nodes.get(index), steps);
      } else if (index == PATH_END_NODE_COUNT) {
        steps.add(new Step(null, null, 0, tree.getObject(nodes.get(nodes.size() - PATH_END_NODE_COUNT - 1)), null));
      }
    }
    for (int index = 0; index < steps.size(); index++) {
      if (isTargetObject(steps.get(index).value)) {
        return steps.subList(0, index + 1);
      }
    }
    return steps;
  }

  private boolean isTargetObject(Object object) {
    return isTarget != null && isTarget.test(object);
  }

  /** Appends the steps from the parent of {@code node} to it. The host may have changed them since the walk. */
  private void decodeRoute(WalkTree tree, int node, List<Step> steps) {
    Object holder = tree.getObject(tree.getParent(node));
    for (long route = tree.getRoute(node); route != 1; ) {
      ObjectLayout layout = walk.getLayout(holder);
      int slotCount = layout.countSlots(holder);
      int slot = (int) (route % HeapWalk.getRouteBase(slotCount));
      route /= HeapWalk.getRouteBase(slotCount);
      Object value = slot >= slotCount || route == 0 ? null : route == 1 ? tree.getObject(node) : layout.readSlot(holder, slot);
      if (value == null) {
        steps.add(new Step(null, null, 0, tree.getObject(node), null));
        return;
      }
      steps.add(new Step(holder, layout.getField(slot), slot, value, findThreadLocalRoot(tree, holder)));
      holder = value;
    }
  }

  private HeapRoot findThreadLocalRoot(WalkTree tree, Object entry) {
    boolean isRoot = entry.getClass().getName().equals("java.lang.ThreadLocal$ThreadLocalMap$Entry");
    Object threadLocal = isRoot ? ((Reference<?>) entry).get() : null;
    int node = threadLocal == null ? WalkTree.NONE : tree.find(threadLocal);
    while (node != WalkTree.NONE && tree.getParent(node) != WalkTree.NONE) {
      node = tree.getParent(node);
    }
    return rootsByNode.get(node);
  }
}
