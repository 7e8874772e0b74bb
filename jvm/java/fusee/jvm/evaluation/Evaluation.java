package fusee.jvm.evaluation;

import fusee.jvm.natives.Job;
import fusee.jvm.natives.Library;
import fusee.jvm.natives.Retention;
import fusee.jvm.support.HostChanges;
import fusee.jvm.support.RequestException;
import fusee.jvm.task.Task;
import fusee.jvm.task.TaskCancelledException;
import fusee.jvm.task.TaskExecution;
import fusee.jvm.task.TaskOwner;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import java.util.function.LongFunction;

/** The execution state of one eval: its task, and the threads that work for it. */
public final class Evaluation implements TaskOwner {
  private static final int MAX_RECENT_TASKS = 1000;
  private static final long STOP_TIMEOUT_NANOS = 200_000_000;
  /** How long the heap guard lets a default cancel try, before it uses {@code force}. */
  private static final long HEAP_FORCE_DELAY_NANOS = 1_000_000_000;
  /** An agent's action or a {@code pmap} chunk may start just after its eval has returned. */
  private static final long DELEGATION_TIMEOUT_NANOS = 1_000_000_000;
  private static final String UNSAFE_STOP_NOTE = "forced — it reached no safe point before the heap would have been full"
      + " · a lazy seq that it was realizing may now end early, and a change to shared state may be incomplete";

  private static final Map<Long, Evaluation> RUNNING = new ConcurrentHashMap<>();
  /** Owns the tasks that host code starts. */
  public static final Evaluation NONE = new Evaluation(0);
  /** The evaluations that the registry retains. */
  private static final Map<Long, Evaluation> RETAINED = new ConcurrentHashMap<>();
  private static volatile Language language;

  /** What to evaluate. {@code syntaxError}, if present, is why it must not run. */
  public record Request(String code, String session, String scratch, String namespace, boolean isNamespaceExplicit, String syntaxError,
      String fileName) {}

  /** The evaluator's result: the live value or throwable, and its printed text. */
  public record Result(boolean done, Object outcome, String text) {}

  public final long id;
  final RetainedReference<Task> rootTask;
  final RetainedReference<ArrayDeque<Task>> recentTasks = new RetainedReference<>(new ArrayDeque<>(0));
  final MainThread mainThread = new MainThread();
  final Set<TaskExecution> stoppingExecutions = ConcurrentHashMap.newKeySet();
  final Set<Task> unfinishedTasks = ConcurrentHashMap.newKeySet();
  /** Its root task has been cancelled, and the registry is notified when its threads have stopped. */
  volatile boolean isAborting;
  /** Its futures, threads and tasks are being stopped, whether or not it has completed. */
  volatile boolean isCancelRequested;
  volatile boolean hasCreatedThread;
  /** Null unless one of its forms passes a function to a future, an agent or an executor. */
  volatile Delegation delegation;
  private volatile boolean isForced;
  private volatile RequestException heapFailure;
  private volatile long heapFailureNanos;
  private volatile boolean isUnsafeStopReported;
  /** Null until the registry has been notified. */
  private volatile Task.State finalState;
  private volatile long completionNanos;
  private Request request;
  private long futurePoolStamp;
  private Task releasedTask;
  private long taskCount;

  private Evaluation(long id) {
    this.id = id;
    this.rootTask = new RetainedReference<>(Task.createRoot(this));
  }

  public static void setLanguage(Language implementation) {
    language = implementation;
  }

  /** Returns the evaluation that the calling thread works for, or null. */
  public static Evaluation getCurrent() {
    return Attribution.findCurrent();
  }

  /** Throws a {@link RequestException} with the reason if the registry has no evaluation {@code id}. */
  public static Evaluation getById(long id) {
    // Created before the check, so that an eviction in between cannot leave it in the map.
    Evaluation evaluation = getOrCreate(id);
    try {
      Library.requireEvaluation(id);
    } catch (RequestException unknownId) {
      release(id);
      throw unknownId;
    }
    return evaluation;
  }

  /** Returns null if the evaluation has been evicted. */
  public static Evaluation findById(long id) {
    return RETAINED.get(id);
  }

  public static Collection<Evaluation> listRunning() {
    return RUNNING.values();
  }

  static Collection<Evaluation> listRetained() {
    return RETAINED.values();
  }

  /** The first thread that needs the object creates it: a worker, a cancel or a {@code res}. */
  static Evaluation getOrCreate(long id) {
    return RETAINED.computeIfAbsent(id, Evaluation::new);
  }

  /** Called by the library when the registry has evicted {@code id}. */
  static void release(long id) {
    Evaluation evaluation = RETAINED.remove(id);
    if (evaluation != null) {
      RetainedResults.release(evaluation);
      ThreadSearch.VIRTUAL_THREAD_CREATORS.remove(evaluation);
    }
  }

  /** Called by the library when a session has ended. */
  static void removeScratch(String namespace) {
    language.removeScratch(namespace);
  }

  public Request getRequest() {
    return request;
  }

  /** Only the eval's own thread calls this. */
  public Delegation getOrCreateDelegation() {
    if (delegation == null) {
      delegation = new Delegation();
    }
    return delegation;
  }

  boolean usesExecutor() {
    return delegation != null && delegation.usesExecutor();
  }

  /** Evaluates on the calling thread, with an id that the registry never assigns, so the result is discarded. */
  public static void runUnregistered(String code, String scratch, Consumer<Job> onStart) {
    Evaluation evaluation = new Evaluation(0);
    evaluation.run(new Job(0, code.length(), "", scratch, scratch, false, null, null), id -> code, onStart);
    RetainedResults.release(evaluation);
  }

  /** Runs on a worker, and returns whether that thread can be reused. */
  boolean run(Job job, LongFunction<String> codeReader, Consumer<Job> onStart) {
    TaskExecution execution = new TaskExecution(getRootTask());
    try {
      RUNNING.put(id, this);
      onStart.accept(job);
      Callable<?> evaluator = language.getEvaluator();
      request = new Request(codeReader.apply(id), job.session(), job.scratch(), job.namespace(), job.isNamespaceExplicit(), job.syntaxError(),
          job.fileName());
      mainThread.execution = execution;
      futurePoolStamp = FuturePool.getActivityStamp();
      // Threads that the code starts inherit only from a thread-local that exists.
      Attribution.findCurrent();
      execution.run(evaluator, (result, thrown) -> {
        // A cancelled eval has its outcome, and rendering `thrown` could print unbounded data.
        if (!isOver()) {
          complete(thrown == null ? (Result) result : toResult(thrown));
        }
      });
      language.onEvaluationEnd(job.namespace());
    } catch (Throwable thrown) {
      complete(toResult(thrown));
    } finally {
      request = null;
      mainThread.execution = null;
      RUNNING.remove(id);
      HostChanges.undoIfEndpointClosed();
    }
    return !execution.isStopping;
  }

  /** For a throwable that the evaluator did not render. */
  private static Result toResult(Throwable thrown) {
    StringBuilder text = new StringBuilder(thrown instanceof RequestException ? thrown.getMessage() : thrown.toString());
    if (thrown.getCause() != null) {
      text.append("\ncaused by ").append(thrown.getCause());
    }
    return new Result(false, thrown, text.toString());
  }

  private void complete(Result result) {
    if (heapFailure != null) {
      // The code has seen the heap guard's error before the guard's thread could abort it.
      abort(Task.State.FAILED, heapFailure);
    } else if (getRootTask().settle(result.done() ? Task.State.DONE : Task.State.FAILED, result.outcome())) {
      awaitStoppingExecutions();
      report(result.text(), hasCreatedThread || futurePoolStamp != FuturePool.getActivityStamp());
    }
  }

  private void report(String text, boolean mayHaveStartedThreads) {
    Task.State state = getRootTask().getState();
    try {
      if (delegation != null) {
        delegation.onCompletion();
      }
      OutlivingWork.onCompletion(this, mayHaveStartedThreads || delegation != null);
    } finally {
      completionNanos = System.nanoTime();
      finalState = state;
      switch (state) {
        case DONE -> Library.reportValue(id, text);
        case CANCELLED -> Library.reportCancellation(id, text);
        default -> Library.reportFailure(id, text);
      }
      RetainedResults.retain(this);
    }
  }

  /** The loser of a race may be impossible to stop, and only the result can report that. */
  private void awaitStoppingExecutions() {
    long deadline = System.nanoTime() + STOP_TIMEOUT_NANOS;
    // Cleanup handlers get the same time, so that their notes reach the result.
    while (!stoppingExecutions.isEmpty()) {
      if (System.nanoTime() > deadline) {
        if (stoppingExecutions.stream().noneMatch(execution -> execution.isStopping)) {
          return;
        }
        addNote("still running — cancelled tasks of this eval have not stopped yet, and may be cleaning up · if they stay, cancel {\"ids\": [" + id + "], \"force\": true} stops them anywhere");
        stopExecutions();
        return;
      }
      LockSupport.parkNanos(100_000);
    }
  }

  /** Whether it has its outcome already, as it does from the moment that it is cancelled. */
  public boolean isOver() {
    return finalState != null || getRootTask().getState() != Task.State.RUNNING;
  }

  boolean hasCompletedBefore(long nanos) {
    return finalState != null && completionNanos - nanos < 0;
  }

  /** False once it has returned a value, after which a conveyed binding only shows who started the host's work. */
  boolean mayHaveDelegatedWork() {
    return finalState != Task.State.DONE || !hasCompletedBefore(System.nanoTime() - DELEGATION_TIMEOUT_NANOS);
  }

  boolean hasHeapFailure() {
    return heapFailure != null;
  }

  /** On a completed eval, this stops the work that has outlived it. Returns whether the eval was running. */
  @Override
  public boolean cancel(boolean force) {
    if (force) {
      isForced = true;
    }
    return abort(Task.State.CANCELLED, new TaskCancelledException("eval " + id + " was cancelled"));
  }

  /** Takes no lock. From now on the eval can only fail, with {@code message}. */
  public void setHeapFailure(String message) {
    heapFailureNanos = System.nanoTime();
    heapFailure = new RequestException(message);
  }

  /** Stops all of its work, after {@link #setHeapFailure}. Returns whether its own result reports the heap failure. */
  public boolean stopForHeapGuard() {
    abort(Task.State.FAILED, heapFailure);
    return getRootTask().getOutcome() == heapFailure;
  }

  /** Announces, once, that the heap guard has stopped its work with force that no client asked for. */
  public void reportUnsafeStop() {
    if (!isForced && !isUnsafeStopReported) {
      isUnsafeStopReported = true;
      if (finalState == null) {
        addNote(UNSAFE_STOP_NOTE);
      } else {
        Retention.announce(id, UNSAFE_STOP_NOTE);
      }
    }
  }

  /** Whether the cancel that has been requested stops work that needs {@code mode}. */
  boolean stops(Ownership.CancelMode mode) {
    return mode == Ownership.CancelMode.DEFAULT || (mode == Ownership.CancelMode.FORCE && isForced);
  }

  boolean isForced() {
    return isForced || (heapFailure != null && System.nanoTime() - heapFailureNanos > HEAP_FORCE_DELAY_NANOS);
  }

  /** Completes the root task now, if it is running, and starts to stop all work. */
  private boolean abort(Task.State state, Throwable reason) {
    boolean wasRunning = getRootTask().settle(state, reason);
    if (wasRunning) {
      isAborting = true;
    }
    isCancelRequested = true;
    stopExecutions();
    return wasRunning;
  }

  /** Cancels the tasks that the cascade from the root task does not reach. */
  void cancelUnfinishedTasks() {
    if (usesExecutor()) {
      delegation.updateScheduledTasks().forEach(task -> task.cancel(false));
    }
    for (Task task : unfinishedTasks) {
      if (isForced || heapFailure != null || task.isDetached()) {
        task.cancel();
      }
    }
  }

  /** Called by the {@link Canceller} when a cancel has no thread left to stop. */
  void onWorkStopped() {
    isCancelRequested = false;
    if (isAborting) {
      isAborting = false;
      report(((Throwable) getRootTask().getOutcome()).getMessage(), false);
    } else if (finalState != null) {
      OutlivingWork.update(this, true);
    }
  }

  @Override
  public long getId() {
    return id;
  }

  @Override
  public Task getRootTask() {
    Task task = rootTask.get();
    return task == null ? getReleasedTask() : task;
  }

  private synchronized Task getReleasedTask() {
    if (releasedTask == null) {
      releasedTask = Task.createRoot(this);
      releasedTask.settle(Task.State.FAILED, new RequestException(
          "The live value of eval " + id + " was released to free the heap. Evaluate its code again if you need it."));
    }
    return releasedTask;
  }

  @Override
  public ClassLoader getClassLoader() {
    return language.getClassLoader();
  }

  @Override
  public synchronized long addTask(Task started) {
    if (this != NONE) {
      unfinishedTasks.add(started);
      ArrayDeque<Task> tasks = recentTasks.get();
      if (tasks != null) {
        if (tasks.size() == MAX_RECENT_TASKS) {
          tasks.removeFirst();
        }
        tasks.addLast(started);
      }
    }
    return ++taskCount;
  }

  @Override
  public void removeTask(Task settled) {
    unfinishedTasks.remove(settled);
  }

  @Override
  public synchronized List<Task> getRecentTasks() {
    ArrayDeque<Task> tasks = recentTasks.get();
    return tasks == null ? List.of() : new ArrayList<>(tasks);
  }

  @Override
  public Set<TaskExecution> getStoppingExecutions() {
    return stoppingExecutions;
  }

  @Override
  public void stopExecutions() {
    Canceller.start(this);
  }

  @Override
  public void onExecutionsStopped() {
    Canceller.wake();
  }

  @Override
  public boolean isMainExecution(TaskExecution execution) {
    return execution == mainThread.execution;
  }

  @Override
  public boolean ownsCurrentThread() {
    return Ownership.findCancelMode(Thread.currentThread(), id) == Ownership.CancelMode.DEFAULT;
  }

  @Override
  public void markDelivered(TaskOwner reader) {
    Library.markDelivered(id, reader == null ? 0 : reader.getId());
  }

  @Override
  public void addNote(String note) {
    Library.addNote(id, note);
  }
}
