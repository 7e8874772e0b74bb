package fusee.jvm.inspection;

import fusee.jvm.support.LiveThreads;
import fusee.jvm.support.Threads;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadInfo;
import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.locks.AbstractOwnableSynchronizer;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;

/**
 * Every thread's stack, and the lock that it waits for. No public API has the locks of a virtual
 * thread, so those come from the internals that the JDK's own thread dump reads.
 */
public final class ThreadDump {
  public static final long NO_OWNER = -1;

  /** {@code ownerId} is the id of the thread that holds {@code lock}. */
  public record ThreadState(long id, String name, boolean isVirtual, Thread.State state, StackTraceElement[] stack, String lock, long ownerId) {}

  /** Null before JDK 25. */
  private static final Class<?> THREAD_SNAPSHOT = findInternalClass("ThreadSnapshot");
  private static final boolean HAS_MANAGEMENT = ModuleLayer.boot().findModule("java.management").isPresent();
  private static final Map<String, Method> METHODS_BY_NAME = new ConcurrentHashMap<>();

  private final Map<Long, ThreadState> states = new LinkedHashMap<>();
  private final Map<String, Long> monitorOwners = new HashMap<>();

  private ThreadDump() {}

  public static List<ThreadState> capture() {
    ThreadDump dump = new ThreadDump();
    for (Thread thread : LiveThreads.listAll()) {
      if (!HAS_MANAGEMENT || Threads.isVirtual(thread) || (THREAD_SNAPSHOT != null && thread.getState() == Thread.State.BLOCKED)) {
        dump.addThread(thread);
      }
    }
    if (HAS_MANAGEMENT) {
      dump.addPlatformThreads();
    }
    return dump.states.values().stream().map(dump::withMonitorOwner).toList();
  }

  /** Returns false if {@link #capture} cannot name the monitor that blocks a platform thread. */
  public static boolean knowsMonitors() {
    return HAS_MANAGEMENT || THREAD_SNAPSHOT != null;
  }

  /** Returns, by thread id, the percentage of one core that each platform thread uses in the next {@code millis}. */
  public static Map<Long, Double> measureCpu(long millis) throws InterruptedException {
    List<Thread> threads = LiveThreads.listPlatform();
    long startNanos = System.nanoTime();
    long[] initialNanos = threads.stream().mapToLong(ThreadDump::getCpuNanos).toArray();
    Thread.sleep(millis);
    Map<Long, Double> percentages = new HashMap<>();
    for (int index = 0; index < threads.size(); index++) {
      long usedNanos = Math.max(0, getCpuNanos(threads.get(index)) - initialNanos[index]);
      percentages.put(threads.get(index).getId(), 100.0 * usedNanos / (System.nanoTime() - startNanos));
    }
    return percentages;
  }

  /** Returns -1 for a thread that is virtual or has ended. */
  private static native long getCpuNanos(Object thread);

  /** Takes one consistent dump. It is the only method that needs the module java.management. */
  private void addPlatformThreads() {
    boolean needsMonitors = states.values().stream().anyMatch(state -> state.isVirtual && state.state == Thread.State.BLOCKED);
    Map<String, Long> knownOwners = new HashMap<>(monitorOwners);
    // Asking for the synchronizers that each thread holds would walk the whole heap.
    for (ThreadInfo info : ManagementFactory.getThreadMXBean().dumpAllThreads(needsMonitors, false)) {
      long id = info.getThreadId();
      // ThreadInfo calls a thread runnable when the monitor that blocks it is a virtual thread's.
      if (!states.containsKey(id) || !knownOwners.containsKey(states.get(id).lock)) {
        states.put(id, new ThreadState(id, info.getThreadName(), false, info.getThreadState(), info.getStackTrace(), info.getLockName(), info.getLockOwnerId()));
      }
      for (Object monitor : info.getLockedMonitors()) {
        monitorOwners.putIfAbsent(monitor.toString(), id);
      }
    }
  }

  /** Also records the monitors that {@code thread} holds. */
  private void addThread(Thread thread) {
    Object snapshot = THREAD_SNAPSHOT == null ? null : invoke(THREAD_SNAPSHOT, "of", null, thread);
    Thread.State state = snapshot == null ? thread.getState() : (Thread.State) invoke(THREAD_SNAPSHOT, "threadState", snapshot);
    Object lock = LockSupport.getBlocker(thread);
    Object owner = lock instanceof AbstractOwnableSynchronizer ? invoke(AbstractOwnableSynchronizer.class, "getExclusiveOwnerThread", lock) : null;
    if (snapshot != null) {
      if (state == Thread.State.BLOCKED) {
        lock = invoke(THREAD_SNAPSHOT, "blockedOn", snapshot);
      }
      Object[] frames = (Object[]) invoke(THREAD_SNAPSHOT, "stackTrace", snapshot);
      for (int depth = 0; depth < frames.length; depth++) {
        ((Stream<?>) invoke(THREAD_SNAPSHOT, "ownedMonitorsAt", snapshot, depth))
            .filter(monitor -> monitor != null)
            .forEach(monitor -> monitorOwners.put(formatLock(monitor), thread.getId()));
      }
    }
    long ownerId = owner == null ? NO_OWNER : ((Thread) owner).getId();
    states.put(thread.getId(), new ThreadState(thread.getId(), thread.getName(), Threads.isVirtual(thread), state, thread.getStackTrace(), formatLock(lock), ownerId));
  }

  private ThreadState withMonitorOwner(ThreadState thread) {
    if (thread.state != Thread.State.BLOCKED || !monitorOwners.containsKey(thread.lock)) {
      return thread;
    }
    return new ThreadState(thread.id, thread.name, thread.isVirtual, thread.state, thread.stack, thread.lock, monitorOwners.get(thread.lock));
  }

  /** Formats {@code lock} as ThreadInfo does. */
  private static String formatLock(Object lock) {
    return lock == null ? null : lock.getClass().getName() + "@" + Integer.toHexString(System.identityHashCode(lock));
  }

  /** Calls the method of {@code owner} that is named {@code name}, which must not be overloaded. */
  private static Object invoke(Class<?> owner, String name, Object target, Object... arguments) {
    Method method = METHODS_BY_NAME.computeIfAbsent(name, absent -> Arrays.stream(owner.getDeclaredMethods())
        .filter(candidate -> candidate.getName().equals(name) && candidate.trySetAccessible())
        .findFirst()
        .orElseThrow(() -> new IllegalStateException(owner.getName() + " has no method " + name)));
    try {
      return method.invoke(target, arguments);
    } catch (ReflectiveOperationException error) {
      throw new IllegalStateException(error);
    }
  }

  private static Class<?> findInternalClass(String name) {
    try {
      return Class.forName("jdk.internal.vm." + name);
    } catch (ClassNotFoundException olderJdk) {
      return null;
    }
  }
}
