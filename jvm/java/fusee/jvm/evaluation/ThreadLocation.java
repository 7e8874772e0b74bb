package fusee.jvm.evaluation;

import fusee.jvm.support.Json;
import fusee.jvm.support.Threads;
import fusee.jvm.task.TaskExecution;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadInfo;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Where one thread of a running eval is. src/runtime/thread_location.rs renders it. */
final class ThreadLocation {
  private static final int MAX_THREADS = 3;

  private ThreadLocation() {}

  static String describe(Evaluation evaluation) {
    List<TaskExecution> executions = new ArrayList<>(evaluation.isAborting ? evaluation.stoppingExecutions : TaskExecution.RUNNING);
    executions.removeIf(execution -> execution.owner != evaluation || execution.thread == null);
    executions.sort(Comparator.comparingLong(execution -> execution.serial));
    List<?> threads = executions.stream().limit(MAX_THREADS).map(ThreadLocation::capture).toList();
    return Json.encode(Map.of("isCancelling", evaluation.isAborting, "threadCount", executions.size(), "threads", threads));
  }

  private static Map<String, Object> capture(TaskExecution execution) {
    Thread thread = execution.thread;
    Map<String, Object> location = new HashMap<>();
    location.put("name", thread.getName());
    location.put("delayReason", execution.isStopping ? execution.delayReason : execution.cleanupStartNanos == 0 ? null : "it is running a q/finally handler");
    location.put("frames", Json.convertFrames(thread.getStackTrace()));
    location.put("lock", findAwaitedLock(thread));
    return location;
  }

  /** Returns the names of the lock and of its owner, or null. */
  private static List<String> findAwaitedLock(Thread thread) {
    if (thread.getState() == Thread.State.RUNNABLE || Threads.isVirtual(thread) || ModuleLayer.boot().findModule("java.management").isEmpty()) {
      return null;
    }
    ThreadInfo info = ManagementFactory.getThreadMXBean().getThreadInfo(thread.getId());
    return info == null || info.getLockOwnerName() == null ? null : List.of(info.getLockName(), info.getLockOwnerName());
  }
}
