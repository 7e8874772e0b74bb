package fusee.jvm.support;

import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;

/** Lists the JVM's threads. No public API has the virtual ones, so those come from the JDK's thread containers. */
public final class LiveThreads {
  private LiveThreads() {}

  public static List<Thread> listPlatform() {
    ThreadGroup root = Thread.currentThread().getThreadGroup();
    while (root.getParent() != null) {
      root = root.getParent();
    }
    Thread[] threads = new Thread[2 * root.activeCount() + 16];
    return Arrays.asList(threads).subList(0, root.enumerate(threads));
  }

  /** Returns a mutable list of the platform and virtual threads. */
  public static List<Thread> listAll() {
    List<Thread> threads = new ArrayList<>(listPlatform());
    if (Runtime.version().feature() >= 21) {
      try {
        Class<?> container = Class.forName("jdk.internal.vm.ThreadContainer");
        Object root = Class.forName("jdk.internal.vm.ThreadContainers").getMethod("root").invoke(null);
        addVirtual(root, container.getMethod("threads"), container.getMethod("children"), threads);
      } catch (ReflectiveOperationException error) {
        throw new IllegalStateException("cannot read the JDK's thread containers", error);
      }
    }
    return threads;
  }

  private static void addVirtual(Object container, Method listThreads, Method listChildren, List<Thread> threads) throws ReflectiveOperationException {
    ((Stream<?>) listThreads.invoke(container)).map(Thread.class::cast).filter(Threads::isVirtual).forEach(threads::add);
    for (Object child : ((Stream<?>) listChildren.invoke(container)).toList()) {
      addVirtual(child, listThreads, listChildren, threads);
    }
  }
}
