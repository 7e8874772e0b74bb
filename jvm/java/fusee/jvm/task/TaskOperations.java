package fusee.jvm.task;

import fusee.jvm.support.RequestException;
import fusee.jvm.support.Threads;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import java.util.function.Function;

/** Starts and combines tasks. A body returns a value, or a {@link Task} whose outcome becomes its own. */
public final class TaskOperations {
  private static final AtomicInteger THREAD_COUNT = new AtomicInteger();
  private static final Runnable NO_ACTION = () -> {};

  private TaskOperations() {}

  public static Task startTask(Callable<?> body, StackTraceElement site) {
    if (THREAD_COUNT.get() >= Threads.MAX_TASK_THREAD_COUNT) {
      throw createThreadLimitError();
    }
    Task task = Task.createChild(site);
    startThread(task, body, NO_ACTION);
    return task;
  }

  public static Task startCpuTask(Callable<?> body, StackTraceElement site) {
    Task task = Task.createChild(site);
    Threads.CPU_EXECUTOR.execute(() -> new TaskExecution(task).run(body, task::resolve));
    return task;
  }

  /** Runs {@code body} on the calling thread, as the parent of the tasks that it starts. */
  public static Task runInline(Callable<?> body, StackTraceElement site) throws Throwable {
    Task task = Task.createChild(site);
    try {
      task.resolve(callInTask(task, null, body), null);
    } catch (Throwable thrown) {
      boolean isRecorded = task.settle(Task.State.FAILED, thrown);
      TaskExecution execution = TaskContext.findExecution();
      if (execution != null && execution.isStopping) {
        if (Failures.isCancellation(thrown)) {
          throw new StopError();
        } else if (!isRecorded) {
          throw thrown;
        }
      }
    }
    return task;
  }

  /** Runs a top-level form, then cancels its unfinished tasks and reports their number. */
  public static Object callAsForm(TaskOwner owner, TopLevelForm form, Callable<?> body) throws Exception {
    Task scope = Task.createFormScope(owner.getRootTask(), form);
    if (scope.getState() != Task.State.RUNNING) {
      throw new StopError();
    }
    try {
      return callInTask(scope, null, body);
    } finally {
      long unfinishedCount = scope.countUnfinishedChildren();
      if (scope.settle(Task.State.DONE, null) && unfinishedCount > 0) {
        owner.addNote("cancelled — " + unfinishedCount + " unfinished " + (unfinishedCount == 1 ? "task" : "tasks") + " of form " + form.number
            + " · (q/compel …) lets work outlive its form");
      }
    }
  }

  public static Object callCompelled(Callable<?> body) throws Exception {
    Object token = new Object();
    Object result = callInTask(Task.getCurrent(), token, body);
    if (result instanceof Task.Handle handle) {
      handle.getTask().compel(token);
    }
    return result;
  }

  /** Runs {@code body} once every source has a value. The first source that has none sets the outcome. */
  public static Task startAfterValues(List<Task> sources, Callable<?> body) {
    Task task = Task.createChild();
    AtomicInteger pendingCount = new AtomicInteger(sources.size() + 1);
    Runnable countDown = () -> {
      if (pendingCount.decrementAndGet() == 0) {
        startThread(task, body, NO_ACTION);
      }
    };
    for (Task source : sources) {
      task.addInput(source);
      task.listenTo(source, () -> {
        if (source.getState() == Task.State.DONE) {
          countDown.run();
        } else {
          task.copyOutcome(source);
        }
      });
    }
    countDown.run();
    return task;
  }

  /** Runs {@code body} once {@code source} has a value or a failure. */
  public static Task startAfterOutcome(Task source, Callable<?> body) {
    Task task = Task.createChild();
    task.addInput(source);
    task.listenTo(source, () -> {
      if (source.getState() == Task.State.CANCELLED) {
        task.copyOutcome(source);
      } else {
        startThread(task, body, NO_ACTION);
      }
    });
    return task;
  }

  public static Task sleep(long millis, Object result) {
    Task task = Task.createChild();
    scheduleUntilSettled(task, millis, () -> task.resolve(result, null));
    return task;
  }

  public static Task await(Task source, long millis) {
    Task task = Task.createChild();
    task.listenTo(source, () -> task.resolve(true, null));
    scheduleUntilSettled(task, millis, () -> task.resolve(false, null));
    return task;
  }

  public static Task timeout(Task source, long millis, boolean hasDefault, Object defaultValue) {
    Task task = Task.createChild();
    task.addInput(source);
    task.listenTo(source, () -> task.copyOutcome(source));
    scheduleUntilSettled(task, millis, () -> task.settle(hasDefault ? Task.State.DONE : Task.State.FAILED, hasDefault ? defaultValue : createTimeoutError(millis)));
    return task;
  }

  /** Runs {@code body} if {@code source} is still running after {@code millis}. */
  public static void monitor(Task source, long millis, Callable<?> body) {
    Task task = Task.createChild();
    task.isInput = true;
    Runnable skip = () -> task.resolve(null, null);
    task.listenTo(source, skip);
    scheduleUntilSettled(task, millis, () -> {
      source.removeListener(skip);
      startThread(task, body, NO_ACTION);
    });
  }

  /**
   * Returns a task of the first value among {@code sources}, or of the throwable that {@code createError}
   * returns if there is none. {@code release}, if not null, is called with each other value.
   */
  public static Task race(List<Task> sources, boolean cancelsLosers, Callable<?> createError, Function<Object, ?> release) {
    Task task = Task.createChild();
    AtomicInteger pendingCount = new AtomicInteger(sources.size() + 1);
    Runnable countDown = () -> {
      if (pendingCount.decrementAndGet() == 0) {
        try {
          task.resolve(null, (Throwable) createError.call());
        } catch (Exception error) {
          task.resolve(null, error);
        }
      }
    };
    Consumer<Object> discard = value -> Cleanups.start(task.owner, "the release function of q/race-stateful", () -> release.apply(value));
    if (release != null) {
      sources.forEach(source -> source.lateValueHandler = discard);
    }
    for (Task source : sources) {
      Runnable listener = () -> {
        if (source.getState() != Task.State.DONE) {
          countDown.run();
        } else if (!task.copyOutcome(source) && release != null) {
          discard.accept(source.getOutcome());
        }
      };
      if (release == null) {
        task.listenTo(source, listener);
      } else {
        source.addListener(listener);
      }
      if (cancelsLosers) {
        task.addInput(source);
      }
    }
    countDown.run();
    return task;
  }

  /** Runs {@code body} on a new thread. {@code onExit} runs afterwards, or at once if no thread is available. */
  static void startThread(Task task, Callable<?> body, Runnable onExit) {
    try {
      if (THREAD_COUNT.incrementAndGet() > Threads.MAX_TASK_THREAD_COUNT) {
        throw createThreadLimitError();
      }
      Threads.THREAD_PER_TASK_EXECUTOR.execute(() -> {
        try {
          new TaskExecution(task).run(body, task::resolve);
        } finally {
          THREAD_COUNT.decrementAndGet();
          onExit.run();
        }
      });
    } catch (RequestException | OutOfMemoryError error) {
      THREAD_COUNT.decrementAndGet();
      task.resolve(null, error);
      onExit.run();
    }
  }

  private static Object callInTask(Task task, Object compelToken, Callable<?> body) throws Exception {
    TaskContext context = TaskContext.getCurrent();
    Task outerTask = context.task;
    Object outerToken = context.compelToken;
    try {
      context.task = task;
      context.compelToken = compelToken;
      return body.call();
    } finally {
      context.task = outerTask;
      context.compelToken = outerToken;
    }
  }

  private static void scheduleUntilSettled(Task task, long delayMillis, Runnable action) {
    Future<?> timer = Threads.TIMER.schedule(action, delayMillis, TimeUnit.MILLISECONDS);
    task.addListener(() -> timer.cancel(false));
  }

  private static Throwable createTimeoutError(long millis) {
    TimeoutException error = new TimeoutException("the task had not settled after " + millis + " ms");
    error.setStackTrace(new StackTraceElement[0]);
    return error;
  }

  private static RequestException createThreadLimitError() {
    return new RequestException(Threads.MAX_TASK_THREAD_COUNT + " tasks hold a thread, which is the limit. (q/gate n) with gate-task runs n at once, and q/sleep holds none.");
  }
}
