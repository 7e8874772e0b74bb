package fusee.jvm.clojure;

import fusee.jvm.support.ScratchNamespaces;
import fusee.jvm.support.Threads;
import java.lang.reflect.Field;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.regex.Pattern;

/**
 * Lets the throwaway classes of evals be unloaded. Clojure caches every class softly by name, so
 * they would otherwise pile up, 6 KB a form, until the host's heap ran short. Nothing outside its
 * own loader refers to the class of a top-level form by name.
 */
final class ClassCache {
  private static final int EVALS_PER_SWEEP = 500;
  private static final Pattern FORM = Pattern.compile("\\$eval\\d+(\\$.*)?");
  private static final AtomicLong EVALS = new AtomicLong();
  private static final Set<String> NAMESPACES = ConcurrentHashMap.newKeySet();

  private ClassCache() {}

  static void afterEvalIn(ClojureApi clojure, String namespace) {
    NAMESPACES.add(namespace.replace('-', '_'));
    if (EVALS.incrementAndGet() % EVALS_PER_SWEEP == 0) {
      // The worker should be free for the next eval at once.
      Threads.startDaemon("fusee-sweeper", () -> sweep(clojure));
    }
  }

  private static void sweep(ClojureApi clojure) {
    Set<String> visited = Set.copyOf(NAMESPACES);
    NAMESPACES.removeAll(visited);
    getCache(clojure).keySet().removeIf(key -> {
      String name = (String) key;
      int end = name.indexOf('$');
      return end > 0
          && name.startsWith("$eval", end)
          && (name.startsWith(ScratchNamespaces.SESSION_PREFIX) || visited.contains(name.substring(0, end)))
          && FORM.matcher(name).region(end, name.length()).matches();
    });
  }

  private static Map<?, ?> getCache(ClojureApi clojure) {
    try {
      Field cache = clojure.loadClass("DynamicClassLoader").getDeclaredField("classCache");
      cache.setAccessible(true);
      return (Map<?, ?>) cache.get(null);
    } catch (ReflectiveOperationException error) {
      throw new IllegalStateException(error);
    }
  }
}
