package fusee.jvm.task;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.WeakHashMap;

/** The stacks on which a task's failure was rethrown. The throwable may be the host's, so it is not modified. */
public final class Rethrows {
  private static final int MAX_RETHROWS = 8;
  private static final Map<Throwable, ArrayDeque<Rethrow>> RETHROWS = new WeakHashMap<>();

  private record Rethrow(long ownerId, Throwable stack) {}

  private Rethrows() {}

  static synchronized void record(Throwable thrown, TaskOwner owner) {
    ArrayDeque<Rethrow> rethrows = RETHROWS.computeIfAbsent(thrown, key -> new ArrayDeque<>());
    if (rethrows.size() == MAX_RETHROWS) {
      rethrows.removeFirst();
    }
    rethrows.addLast(new Rethrow(owner == null ? 0 : owner.getId(), new Throwable()));
  }

  /** Returns the stacks of the eval {@code ownerId}, or if that is null, of the last eval that rethrew it. */
  public static synchronized List<StackTraceElement[]> listStacks(Throwable thrown, Long ownerId) {
    List<StackTraceElement[]> stacks = new ArrayList<>();
    ArrayDeque<Rethrow> rethrows = RETHROWS.getOrDefault(thrown, new ArrayDeque<>());
    for (Rethrow rethrow : rethrows) {
      if (rethrow.ownerId() == (ownerId == null ? rethrows.getLast().ownerId() : ownerId)) {
        stacks.add(rethrow.stack().getStackTrace());
      }
    }
    return stacks;
  }
}
