package fusee.jvm.task;

import fusee.jvm.support.Threads;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BiConsumer;

/** One thread's run of the body of one task. It is the unit that a cancel stops. */
public final class TaskExecution {
  private static final AtomicLong SERIALS = new AtomicLong();
  public static final Set<TaskExecution> RUNNING = ConcurrentHashMap.newKeySet();

  public final TaskOwner owner;
  private final Task task;
  /** For a cleanup handler, which only {@code force} stops, its {@code System.nanoTime} of creation; else 0. */
  public long cleanupStartNanos;
  public volatile boolean isStopping;
  final DeferredCancellations deferredCancellations = new DeferredCancellations(this);

  // The library reads these, some of them while the thread is suspended, and writes `delayReason`.
  public final long serial = SERIALS.incrementAndGet();
  final long ownerId;
  public volatile Thread thread;
  volatile boolean isInBody;
  public volatile boolean isForced;
  volatile boolean isVirtual;
  /** Whether a wait on a cancelled task has thrown in its code. */
  volatile boolean isUnwinding;
  /** How many tasks have been added to {@link #deferredCancellations}. */
  volatile long deferredCount;
  /** For a future, an agent's action or a thread that an eval started: the source file of its body. */
  public final String adoptedFile;
  /** Why it has not been stopped yet. */
  public volatile String delayReason;

  public TaskExecution(Task task) {
    this.owner = task.owner;
    this.ownerId = owner.getId();
    this.task = task;
    this.adoptedFile = null;
  }

  /** Adopts a future or a thread that {@code owner} started, in order to stop it. */
  public TaskExecution(TaskOwner owner, Thread adopted, String file) {
    this.owner = owner;
    this.ownerId = owner.getId();
    this.task = owner.getRootTask();
    this.adoptedFile = file;
    thread = adopted;
    isVirtual = Threads.isVirtual(adopted);
    isInBody = true;
    isStopping = true;
    suppressUncaughtCancellation(adopted);
  }

  /** A cancellation is not a failure, and the host's handler may treat a failure as fatal. */
  public static void suppressUncaughtCancellation(Thread thread) {
    Thread.UncaughtExceptionHandler handler = thread.getUncaughtExceptionHandler();
    thread.setUncaughtExceptionHandler((exitingThread, thrown) -> {
      if (!(thrown instanceof InterruptedException || thrown instanceof StopError)) {
        handler.uncaughtException(exitingThread, thrown);
      }
    });
  }

  /** Returns the threads, including virtual ones, that are running an eval or a task. */
  public static List<Thread> listThreads() {
    List<Thread> threads = new ArrayList<>();
    RUNNING.forEach(execution -> threads.add(execution.thread));
    return threads;
  }

  /** Runs {@code body} on this thread, unless the task has settled, and passes its value or throwable to {@code onOutcome}. */
  public void run(Callable<?> body, BiConsumer<Object, Throwable> onOutcome) {
    TaskContext context = TaskContext.getCurrent();
    thread = Thread.currentThread();
    try {
      if (!task.attachExecution(this)) {
        return;
      }
      thread.setContextClassLoader(owner.getClassLoader());
      context.execution = this;
      context.task = task;
      RUNNING.add(this);
      Object result = null;
      Throwable thrown = null;
      try {
        try {
          isInBody = true;
          result = enter(body);
        } finally {
          exitBody();
        }
      } catch (Throwable caught) {
        thrown = caught;
        exitBody();
      }
      task.detachExecution();
      if (isStopping) {
        deferredCancellations.close();
      }
      onOutcome.accept(result, thrown);
    } finally {
      context.execution = null;
      context.task = null;
      context.compelToken = null;
      RUNNING.remove(this);
      if (owner.getStoppingExecutions().remove(this) && owner.getStoppingExecutions().isEmpty()) {
        owner.onExecutionsStopped();
      }
    }
  }

  /** The library may stop the frames above this one. */
  private static Object enter(Callable<?> body) throws Exception {
    try {
      return body.call();
    } catch (Throwable thrown) {
      TaskContext.findExecution().reportLateFailure(thrown);
      throw thrown;
    }
  }

  /** The task has its outcome already, so a note is the only place for an exception from its cleanup. */
  private void reportLateFailure(Throwable thrown) {
    if (isStopping && !Failures.isCancellation(thrown)) {
      owner.addNote("note — after it was cancelled, code threw " + Failures.describe(thrown));
    }
  }

  private void exitBody() {
    isInBody = false;
    if (isStopping) {
      // JDK 17 can deliver a stop late. A call into the JVM makes it arrive here.
      Thread.yield();
    }
    Thread.interrupted();
  }

  /** Called on this thread before it rethrows the cancellation of {@code awaited}. */
  void onAwaitedTaskCancelled(Task awaited) {
    if ((!isStopping || awaited.isRoot()) && Stacks.mayBeRealizingLazyValue(thread)) {
      owner.addNote("note — a lazy seq or a delay was waiting on a task that was cancelled · such a seq now ends early, and such a delay always throws");
    }
    if (isStopping && !isUnwinding) {
      isUnwinding = true;
      // An interrupt that was meant for the wait must not hit the cleanup after it.
      Thread.interrupted();
    }
  }

  void requestStop() {
    isVirtual = Threads.isVirtual(thread);
    isStopping = true;
    owner.getStoppingExecutions().add(this);
  }

  boolean isStoppingInLazyValue() {
    return isStopping && isInBody && Stacks.mayBeRealizingLazyValue(thread);
  }

  /** Called by the library, once the thread is outside any shared lazy seq. */
  void cancelDeferred(long count) {
    deferredCancellations.cancelFirst(count);
  }

  /** Returns a number below those of the classes that its current form has compiled. */
  public long getFirstClassId() {
    TopLevelForm form = task.form;
    return form == null ? -1 : form.firstClassId;
  }

  /** Called by the library. Returns the JSON of the form that this execution works for, or null. */
  String describeForm() {
    TopLevelForm form = task.form;
    return form == null ? null : form.toJson(owner.getClassLoader());
  }
}
