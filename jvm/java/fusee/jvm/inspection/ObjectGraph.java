package fusee.jvm.inspection;

import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Deque;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.atomic.AtomicReference;

/**
 * Finds which classes have an instance that is reachable from some values. It reads fields and calls
 * nothing, so no lazy value is forced.
 */
public final class ObjectGraph {
  /** A route table fits; a var that holds a database is searched in part. */
  public static final int MAX_OBJECTS_PER_ROOT = 20_000;

  /**
   * {@code rootIndexByClass} maps each class that was found to the index of the nearest root, the earlier one
   * in a tie. {@code truncatedRoots} has the indexes of the roots that were searched in part.
   */
  public record SearchResult(Map<Class<?>, Integer> rootIndexByClass, Set<Integer> truncatedRoots) {}

  private record PendingObject(Object object, int root) {}

  private final Map<Class<?>, List<Field>> fieldsByClass = new IdentityHashMap<>();
  private final Set<Object> visited = Collections.newSetFromMap(new IdentityHashMap<>());
  private final Deque<PendingObject> pending = new ArrayDeque<>();
  private final Set<Integer> truncatedRoots = new TreeSet<>();
  private final int[] objectCounts;

  private ObjectGraph(int rootCount, List<Class<?>> barriers) {
    objectCounts = new int[rootCount];
    barriers.forEach(barrier -> fieldsByClass.put(barrier, List.of()));
  }

  /** Instances of the barriers are not traversed. */
  public static SearchResult findReachableClasses(List<?> roots, List<Class<?>> barriers) {
    ObjectGraph graph = new ObjectGraph(roots.size(), barriers);
    for (int index = 0; index < roots.size(); index++) {
      graph.enqueue(roots.get(index), index);
    }
    Map<Class<?>, Integer> rootIndexByClass = new IdentityHashMap<>();
    for (PendingObject next = graph.pending.poll(); next != null; next = graph.pending.poll()) {
      rootIndexByClass.putIfAbsent(next.object().getClass(), next.root());
      graph.expand(next.object(), next.root());
    }
    return new SearchResult(rootIndexByClass, graph.truncatedRoots);
  }

  private void enqueue(Object object, int root) {
    boolean isLeaf = object == null || object instanceof String || object instanceof Number;
    if (isLeaf) {
      return;
    }
    if (objectCounts[root] == MAX_OBJECTS_PER_ROOT) {
      truncatedRoots.add(root);
    } else if (visited.add(object)) {
      objectCounts[root]++;
      pending.add(new PendingObject(object, root));
    }
  }

  private void expand(Object object, int root) {
    if (object instanceof Object[] array) {
      if (array.length > MAX_OBJECTS_PER_ROOT) {
        truncatedRoots.add(root);
      }
      for (int index = 0; index < Math.min(array.length, MAX_OBJECTS_PER_ROOT); index++) {
        enqueue(array[index], root);
      }
    } else if (object instanceof AtomicReference<?> reference) {
      enqueue(reference.get(), root);
    } else if (!(object instanceof ClassLoader)) {
      for (Field field : fieldsByClass.computeIfAbsent(object.getClass(), ObjectGraph::listReadableFields)) {
        try {
          enqueue(field.get(object), root);
        } catch (IllegalAccessException impossible) {
          throw new IllegalStateException(impossible);
        }
      }
    }
  }

  private static List<Field> listReadableFields(Class<?> type) {
    List<Field> readable = new ArrayList<>();
    try {
      for (; type != null && !type.getModule().isNamed(); type = type.getSuperclass()) {
        for (Field field : type.getDeclaredFields()) {
          if (!Modifier.isStatic(field.getModifiers())
              && !field.getType().isPrimitive()
              && field.trySetAccessible()) {
            readable.add(field);
          }
        }
      }
    } catch (LinkageError fieldOfAnAbsentType) {
      // Libraries with optional dependencies have those; the fields that were listed are used.
    }
    return readable;
  }
}
