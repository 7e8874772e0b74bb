package fusee.jvm.evaluation;

import fusee.jvm.support.LiveThreads;
import fusee.jvm.support.PrivateFields;
import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.atomic.AtomicLong;

/** Finds the tasks that wait in scheduled executors, where they have no thread. Each executor is found through its workers. */
final class ScheduledTasks {
  private static final Class<?> WORKER = PrivateFields.findClass("java.util.concurrent.ThreadPoolExecutor$Worker");
  private static final Class<?> TASK = PrivateFields.findClass("java.util.concurrent.ScheduledThreadPoolExecutor$ScheduledFutureTask");
  private static final Class<?> ADAPTER = Executors.callable(Thread.currentThread()).getClass();
  /** JDK 19 moved a thread's task into this object. */
  private static final Field THREAD_HOLDER = Runtime.version().feature() < 19 ? null : PrivateFields.find(Thread.class, "holder");
  private static final Field THREAD_TASK = THREAD_HOLDER == null ? PrivateFields.find(Thread.class, "target") : PrivateFields.find(THREAD_HOLDER.getType(), "task");
  private static final Field WORKER_EXECUTOR = PrivateFields.find(WORKER, "this$0");
  private static final Field SEQUENCE_NUMBER = PrivateFields.find(TASK, "sequenceNumber");
  private static final Field CALLABLE = PrivateFields.find(FutureTask.class, "callable");
  private static final Field ADAPTED_TASK = PrivateFields.find(ADAPTER, "task");
  private static final AtomicLong SEQUENCER = (AtomicLong) PrivateFields.read(PrivateFields.find(ScheduledThreadPoolExecutor.class, "sequencer"), null);

  private ScheduledTasks() {}

  /** All scheduled executors number their tasks with one counter. */
  static long getNextSequenceNumber() {
    return SEQUENCER.get();
  }

  /** Returns the waiting tasks that {@code delegation} includes. */
  static List<Future<?>> findWaiting(Delegation delegation) {
    List<Future<?>> found = new ArrayList<>();
    for (ScheduledThreadPoolExecutor executor : listExecutors()) {
      for (Runnable task : executor.getQueue()) {
        Object body = TASK.isInstance(task) ? PrivateFields.read(CALLABLE, task) : null;
        body = ADAPTER.isInstance(body) ? PrivateFields.read(ADAPTED_TASK, body) : body;
        if (body != null && delegation.includesScheduledTask((Long) PrivateFields.read(SEQUENCE_NUMBER, task), body)) {
          found.add((Future<?>) task);
        }
      }
    }
    return found;
  }

  private static Set<ScheduledThreadPoolExecutor> listExecutors() {
    Set<ScheduledThreadPoolExecutor> executors = Collections.newSetFromMap(new IdentityHashMap<>());
    for (Thread thread : LiveThreads.listPlatform()) {
      Object task = PrivateFields.read(THREAD_TASK, THREAD_HOLDER == null ? thread : PrivateFields.read(THREAD_HOLDER, thread));
      if (WORKER.isInstance(task) && PrivateFields.read(WORKER_EXECUTOR, task) instanceof ScheduledThreadPoolExecutor executor) {
        executors.add(executor);
      }
    }
    return executors;
  }
}
