package fusee.jvm.support;

import java.util.concurrent.Executor;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;

/** The threads that tasks run on. All are daemons, and all end within a second of becoming idle. */
public final class Threads {
  private static final ThreadFactory VIRTUAL_THREAD_FACTORY = createVirtualThreadFactory();

  public static final Executor THREAD_PER_TASK_EXECUTOR = VIRTUAL_THREAD_FACTORY != null
      ? body -> VIRTUAL_THREAD_FACTORY.newThread(body).start()
      : new ThreadPoolExecutor(0, Integer.MAX_VALUE, 1, TimeUnit.SECONDS, new SynchronousQueue<>(), createDaemonFactory("fusee-task-"));

  /** A parked virtual thread keeps its stack on the heap, a few KiB of it. */
  public static final long MAX_TASK_THREAD_COUNT = VIRTUAL_THREAD_FACTORY == null ? 2_000 : Math.min(100_000, Runtime.getRuntime().maxMemory() / 16_384);

  /** For work that must not be rejected, such as a {@code finally}. It is queued when every thread is busy. */
  public static final Executor CLEANUP_EXECUTOR = VIRTUAL_THREAD_FACTORY != null ? THREAD_PER_TASK_EXECUTOR : createFixedPool(200, "fusee-cleanup-");

  public static final Executor CPU_EXECUTOR = createFixedPool(Runtime.getRuntime().availableProcessors(), "fusee-cpu-");
  public static final ScheduledExecutorService TIMER = createTimer();

  private Threads() {}

  public static Thread startDaemon(String name, Runnable body) {
    Thread thread = createDaemon(name, body);
    thread.start();
    return thread;
  }

  public static boolean isVirtual(Thread thread) {
    return thread.getClass().getName().endsWith("VirtualThread");
  }

  public static void runWithContextLoader(ClassLoader loader, Runnable body) {
    Thread thread = Thread.currentThread();
    ClassLoader previous = thread.getContextClassLoader();
    try {
      thread.setContextClassLoader(loader);
      body.run();
    } finally {
      thread.setContextClassLoader(previous);
    }
  }

  private static Thread createDaemon(String name, Runnable body) {
    Thread thread = new Thread(null, body, name, 0, false);
    thread.setDaemon(true);
    return thread;
  }

  private static ThreadFactory createDaemonFactory(String prefix) {
    AtomicLong threadCount = new AtomicLong();
    return body -> createDaemon(prefix + threadCount.incrementAndGet(), body);
  }

  /** By reflection, because these classes are compiled for JDK 17. */
  private static ThreadFactory createVirtualThreadFactory() {
    if (Runtime.version().feature() < 21) {
      return null;
    }
    try {
      Class<?> type = Class.forName("java.lang.Thread$Builder");
      Object builder = Thread.class.getMethod("ofVirtual").invoke(null);
      type.getMethod("name", String.class, long.class).invoke(builder, "fusee-task-", 1);
      type.getMethod("inheritInheritableThreadLocals", boolean.class).invoke(builder, false);
      return (ThreadFactory) type.getMethod("factory").invoke(builder);
    } catch (ReflectiveOperationException error) {
      throw new IllegalStateException(error);
    }
  }

  private static Executor createFixedPool(int count, String prefix) {
    ThreadPoolExecutor pool = new ThreadPoolExecutor(count, count, 1, TimeUnit.SECONDS, new LinkedBlockingQueue<>(), createDaemonFactory(prefix));
    pool.allowCoreThreadTimeOut(true);
    return pool;
  }

  private static ScheduledExecutorService createTimer() {
    ScheduledThreadPoolExecutor timer = new ScheduledThreadPoolExecutor(1, createDaemonFactory("fusee-timer-"));
    timer.setRemoveOnCancelPolicy(true);
    timer.setKeepAliveTime(1, TimeUnit.SECONDS);
    timer.allowCoreThreadTimeOut(true);
    return timer;
  }
}
