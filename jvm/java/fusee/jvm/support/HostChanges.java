package fusee.jvm.support;

import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;

/** Every change that Fusee has made to the host, and how to undo it when the endpoint closes. */
public final class HostChanges {
  private static final Set<Change> CHANGES = Collections.synchronizedSet(new LinkedHashSet<>());
  private static volatile boolean isEndpointOpen;

  private HostChanges() {}

  /** Registers a change that {@code detach} and {@code stop!} undo. */
  public static Change register(String description, Runnable undo) {
    return add(new Change(description, undo, false));
  }

  /** Registers a change that {@code detach} only lists, and that {@code detach --revert} undoes. */
  public static Change registerPersistent(String description, Runnable undo) {
    return add(new Change(description, undo, true));
  }

  /** Called before the endpoint makes its first change. */
  public static synchronized void onEndpointOpen() {
    isEndpointOpen = true;
  }

  /** Undoes the changes, and returns a description of each one that remains. */
  public static synchronized List<String> onEndpointClose(boolean includesPersistent) {
    isEndpointOpen = false;
    return undoAll(includesPersistent);
  }

  /** Undoes what an eval has changed since the endpoint closed. The next {@code detach} lists what remains. */
  public static void undoIfEndpointClosed() {
    if (!isEndpointOpen) {
      synchronized (HostChanges.class) {
        if (!isEndpointOpen) {
          undoAll(false);
        }
      }
    }
  }

  /** Undoes the newest change first. */
  private static List<String> undoAll(boolean includesPersistent) {
    List<Change> changes = new ArrayList<>(CHANGES);
    Collections.reverse(changes);
    List<String> remaining = new ArrayList<>();
    for (Change change : changes) {
      try {
        if (change.isPersistent && !includesPersistent) {
          remaining.add(change.description);
        } else if (CHANGES.remove(change)) {
          Threads.runWithContextLoader(change.contextLoader, change.undo);
        }
      } catch (Throwable error) {
        if (change.isPersistent) {
          CHANGES.add(change);
        }
        remaining.add(change.description + " (undoing it failed: " + (error instanceof RequestException ? error.getMessage() : error) + ")");
      }
    }
    Collections.reverse(remaining);
    return remaining;
  }

  private static Change add(Change change) {
    CHANGES.add(change);
    return change;
  }

  public static final class Change {
    private final String description;
    private final Runnable undo;
    private final boolean isPersistent;
    /** The thread that closes the endpoint cannot see Fusee's classes, which Clojure code may look up. */
    private final ClassLoader contextLoader = Thread.currentThread().getContextClassLoader();

    private Change(String description, Runnable undo, boolean isPersistent) {
      this.description = description;
      this.undo = undo;
      this.isPersistent = isPersistent;
    }

    /** Removes a change that has been undone in another way. */
    public void unregister() {
      CHANGES.remove(this);
    }
  }
}
