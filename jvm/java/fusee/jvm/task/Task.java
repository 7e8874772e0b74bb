package fusee.jvm.task;

import fusee.jvm.support.RequestException;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import java.util.function.Supplier;

/**
 * An asynchronous result, and a node of the task tree. A task that settles, in any state, cancels its
 * children and its inputs. Structured concurrency, timeouts and races all follow from that rule.
 */
public final class Task {
  public enum State { RUNNING, DONE, FAILED, CANCELLED }

  /** The Clojure value of a task. It adds Clojure's interfaces, which these classes cannot name. */
  public interface Handle {
    Task getTask();

    /** Returns whether grounding replaces this handle by the task's value. */
    boolean isAwaitable();
  }

  /** Only WORK counts as unfinished work, and INTERNAL tasks are not listed. */
  private enum Kind { WORK, PROMISE, INTERNAL }

  private static final long MAX_UNFINISHED = Math.min(1_000_000, Runtime.getRuntime().maxMemory() / 2_048);
  private static final AtomicInteger UNFINISHED_COUNT = new AtomicInteger();
  private static final TaskCancelledException CASCADED =
      new TaskCancelledException("a task was cancelled because its parent, or a task that was waiting on it, had settled");

  public final TaskOwner owner;
  /** The task's number within its owner; 0 for an internal task, such as an eval or a form. */
  public final long id;
  public final long parentId;
  public final long startMillis = System.currentTimeMillis();
  /** Whether its code has started a task or looked up an eval, so that its value may hold a task. */
  public volatile boolean mayHoldTasks;

  /** The top-level form that it belongs to. For the root task of an eval, the latest one. */
  volatile TopLevelForm form;
  /** Set on the task that {@code q/finally} returns. */
  volatile Cleanups.FinallyLink finallyLink;
  /** Receives a value that the body returns after the task has been cancelled. */
  volatile Consumer<Object> lateValueHandler;
  /** Whether another task accounts for it, so that it is not reported as unfinished. */
  volatile boolean isInput;

  private final Kind kind;
  private final Supplier<StackTraceElement> site;
  private volatile State state = State.RUNNING;
  private Object outcome;
  private long endMillis;
  private boolean isPromiseCompleted;
  /** A cascade reaches a compelled task only from a task with the same token. */
  private volatile Object compelToken;
  private Task parent;
  private volatile TaskExecution creator;
  private TaskExecution execution;
  private Set<Task> children;
  private List<Task> inputs;
  private Set<Runnable> listeners;
  private CountDownLatch settledLatch;

  private Task(Kind kind, TaskOwner owner, Task parent, Object compelToken) {
    this(kind, owner, parent, compelToken, null);
  }

  private Task(Kind kind, TaskOwner owner, Task parent, Object compelToken, StackTraceElement knownSite) {
    this.kind = kind;
    this.owner = owner;
    this.compelToken = compelToken;
    this.parent = compelToken == null ? parent : null;
    this.parentId = parent == null ? 0 : parent.id;
    this.form = parent == null ? null : parent.form;
    this.creator = this.parent == null || kind != Kind.WORK ? null : TaskContext.findExecution();
    this.site = kind == Kind.INTERNAL ? null : knownSite == null ? Stacks.findCallerSite() : () -> knownSite;
    this.id = kind == Kind.INTERNAL ? 0 : owner.addTask(this);
    if (kind == Kind.WORK) {
      UNFINISHED_COUNT.incrementAndGet();
    } else if (kind == Kind.PROMISE) {
      owner.removeTask(this);
    }
    if (this.parent != null && !parent.addChild(this)) {
      parent.cancelChildren(List.of(this));
    }
  }

  /** Creates the root task of an eval. */
  public static Task createRoot(TaskOwner owner) {
    return new Task(Kind.INTERNAL, owner, null, null);
  }

  public static Task of(Object value) {
    Task task = createInternal(TaskContext.getHostOwner());
    task.settle(State.DONE, value);
    return task;
  }

  public static Task ofFailure(Throwable failure) {
    Task task = createInternal(TaskContext.getHostOwner());
    task.settle(State.FAILED, failure);
    return task;
  }

  /** A promise holds no work, so it has no parent and does not count towards the limit. */
  public static Task createPromise() {
    TaskContext context = TaskContext.getCurrent();
    if (context.task != null) {
      context.task.mayHoldTasks = true;
    }
    TaskOwner owner = TaskContext.findOwner();
    return new Task(Kind.PROMISE, owner == null ? TaskContext.getHostOwner() : owner, null, context.compelToken);
  }

  /** Creates a child of the calling thread's task. */
  static Task createChild() {
    return createChild(null);
  }

  /** A {@code site} that is not null saves a stack walk, which costs more than the rest of a task. */
  static Task createChild(StackTraceElement site) {
    if (UNFINISHED_COUNT.get() >= MAX_UNFINISHED) {
      throw new RequestException(MAX_UNFINISHED + " tasks are unfinished, which is the limit. Work in batches, or cancel some.");
    }
    TaskContext context = TaskContext.getCurrent();
    Task parent = context.task;
    TaskOwner owner = parent == null ? TaskContext.findOwner() : parent.owner;
    if (parent != null) {
      parent.mayHoldTasks = true;
    } else if (owner != null && owner.getRootTask().state == State.RUNNING && owner.ownsCurrentThread()) {
      parent = owner.getRootTask();
    }
    return new Task(Kind.WORK, owner == null ? TaskContext.getHostOwner() : owner, parent, context.compelToken, site);
  }

  /** Creates the parent of the tasks that a top-level form starts. */
  static Task createFormScope(Task root, TopLevelForm form) {
    root.form = form;
    return new Task(Kind.INTERNAL, root.owner, root, null);
  }

  /** Creates a task outside the tree and the limit, which no cascade reaches. */
  static Task createInternal(TaskOwner owner) {
    return new Task(Kind.INTERNAL, owner, null, new Object());
  }

  /** Returns the calling thread's task, or null. */
  public static Task getCurrent() {
    return TaskContext.getCurrent().task;
  }

  public State getState() {
    return state;
  }

  /** Returns the value or the throwable, or null while running. It does not mark an eval as delivered. */
  public Object getOutcome() {
    return state == State.RUNNING ? null : outcome;
  }

  /** Returns the frame of user code that created the task, or null. */
  public StackTraceElement getSite() {
    return site == null ? null : site.get();
  }

  /** Returns when the task settled, or null while it is running. */
  public Long getEndMillis() {
    return state == State.RUNNING ? null : endMillis;
  }

  /** Returns whether no cascade can reach it although it is not compelled: a future or a thread started it. */
  public boolean isDetached() {
    return parent == null && compelToken == null;
  }

  /** Returns whether this is the root task of an eval. */
  public boolean isRoot() {
    return owner.getRootTask() == this;
  }

  /** Returns the outcome. If this is an eval, it is marked as delivered to {@code reader}. */
  public Object take(TaskOwner reader) {
    if (isRoot() && state != State.RUNNING) {
      owner.markDelivered(reader);
    }
    return getOutcome();
  }

  /** Waits, without a timeout if {@code timeoutMillis} is null, and returns whether the task has settled. */
  public boolean await(Long timeoutMillis) throws InterruptedException {
    CountDownLatch latch;
    synchronized (this) {
      if (state != State.RUNNING) {
        return true;
      }
      latch = settledLatch = settledLatch == null ? new CountDownLatch(1) : settledLatch;
    }
    TaskExecution waiter = TaskContext.findExecution();
    if (timeoutMillis == null && isRoot() && waiter != null && owner.isMainExecution(waiter)) {
      throw new RequestException("eval " + owner.getId() + " is this eval, and would wait for itself for ever");
    }
    return latch.await(timeoutMillis == null ? Long.MAX_VALUE : timeoutMillis, TimeUnit.MILLISECONDS);
  }

  /** Waits for the value. A failure is rethrown unwrapped. */
  public Object join() throws Throwable {
    await(null);
    TaskOwner reader = isRoot() || state == State.FAILED ? TaskContext.findOwner() : null;
    Object result = take(reader);
    if (state == State.DONE) {
      return result;
    }
    TaskExecution waiter = TaskContext.findExecution();
    if (state == State.FAILED) {
      Rethrows.record((Throwable) result, reader);
    } else if (waiter != null) {
      waiter.onAwaitedTaskCancelled(this);
    }
    throw (Throwable) result;
  }

  /** Cancels directly. Unlike a cascade, this reaches an eval and a compelled task. */
  public boolean cancel() {
    if (!isRoot()) {
      return settle(State.CANCELLED, new TaskCancelledException("task " + id + " of eval " + owner.getId() + " was cancelled"));
    }
    boolean wasRunning = owner.cancel(false);
    take(TaskContext.findOwner());
    return wasRunning;
  }

  /** Resolves a promise, and returns false if it had been completed or cancelled. */
  public boolean completePromise(Object result, Throwable failure) {
    if (kind != Kind.PROMISE) {
      throw new RequestException("Only a q/promise can be completed by hand. To end another task, use q/cancel.");
    }
    synchronized (this) {
      if (isPromiseCompleted || state != State.RUNNING) {
        return false;
      }
      isPromiseCompleted = true;
    }
    resolve(result, failure);
    return true;
  }

  /** Exempts this task and its transitive inputs from cascades. */
  void compel(Object token) {
    Set<Task> visited = new HashSet<>();
    for (ArrayDeque<Task> unvisited = new ArrayDeque<>(List.of(this)); !unvisited.isEmpty(); ) {
      Task task = unvisited.pop();
      synchronized (task) {
        if ((task.compelToken == null || task.compelToken == token) && !task.isRoot() && visited.add(task)) {
          task.compelToken = token;
          unvisited.addAll(task.inputs == null ? List.of() : task.inputs);
        }
      }
    }
  }

  /** Counts the children that settling would cancel, without their inputs. */
  synchronized long countUnfinishedChildren() {
    return children == null ? 0 : children.stream().filter(child -> child.state == State.RUNNING && child.compelToken == null && !child.isInput).count();
  }

  /** Makes this task cancel {@code input} when it settles. */
  public void addInput(Task input) {
    input.isInput = true;
    synchronized (this) {
      if (state == State.RUNNING) {
        inputs = inputs == null ? new ArrayList<>(2) : inputs;
        inputs.add(input);
        return;
      }
    }
    input.cancelByCascade(compelToken);
  }

  /** Calls {@code listener} once this task has settled. It must not block or run user code. */
  void addListener(Runnable listener) {
    synchronized (this) {
      if (state == State.RUNNING) {
        listeners = listeners == null ? new LinkedHashSet<>(2) : listeners;
        listeners.add(listener);
        return;
      }
    }
    TaskContext.propagate(listener);
  }

  synchronized void removeListener(Runnable listener) {
    if (state == State.RUNNING && listeners != null) {
      listeners.remove(listener);
    }
  }

  /** Listens to {@code source} until this task settles, so that a long-lived source does not retain it. */
  void listenTo(Task source, Runnable listener) {
    source.addListener(listener);
    if (source.state == State.RUNNING) {
      addListener(() -> source.removeListener(listener));
    }
  }

  /** Settles with the outcome of a body: its failure, its value, or the outcome of the task that it returned. */
  void resolve(Object result, Throwable failure) {
    if (failure != null) {
      settle(State.FAILED, failure);
    } else if (result instanceof Task input) {
      addInput(input);
      listenTo(input, () -> copyOutcome(input));
    } else if (!settle(State.DONE, result) && lateValueHandler != null) {
      lateValueHandler.accept(result);
    }
  }

  boolean copyOutcome(Task source) {
    boolean wasRunning = settle(source.state, source.outcome);
    if (wasRunning) {
      source.take(owner);
    }
    return wasRunning;
  }

  /** Sets the final state, and returns false if the task had one already. */
  public boolean settle(State finalState, Object finalOutcome) {
    boolean wasExecuting;
    synchronized (this) {
      if (state != State.RUNNING) {
        return false;
      }
      outcome = finalOutcome;
      endMillis = System.currentTimeMillis();
      state = finalState;
      wasExecuting = execution != null;
      if (wasExecuting) {
        execution.requestStop();
        execution = null;
      }
    }
    TaskContext.propagate(this::notifyDependents);
    if (wasExecuting) {
      owner.stopExecutions();
    }
    return true;
  }

  /** No other thread changes these fields once the task has settled, so this needs no lock. */
  private void notifyDependents() {
    if (kind == Kind.WORK) {
      UNFINISHED_COUNT.decrementAndGet();
      owner.removeTask(this);
    }
    if (parent != null) {
      parent.removeChild(this);
    }
    if (children != null) {
      cancelChildren(children);
    }
    if (inputs != null) {
      inputs.forEach(input -> input.cancelByCascade(compelToken));
    }
    if (settledLatch != null) {
      TaskContext.getCurrent().latchesToRelease.add(settledLatch);
    }
    if (listeners != null) {
      listeners.forEach(Runnable::run);
    }
    parent = null;
    creator = null;
    children = null;
    inputs = null;
    listeners = null;
  }

  /** A lazy seq or a delay that waits on a cancelled child is damaged, so that cancellation is deferred. */
  private void cancelChildren(Iterable<Task> cancelled) {
    TaskExecution inspected = null;
    boolean isDeferred = false;
    for (Task child : cancelled) {
      TaskExecution childCreator = child.creator;
      if (childCreator != inspected) {
        inspected = childCreator;
        isDeferred = inspected != null && inspected.isStoppingInLazyValue();
      }
      if (!(isDeferred && inspected.deferredCancellations.add(child, compelToken))) {
        child.cancelByCascade(compelToken);
      }
    }
  }

  void cancelByCascade(Object originToken) {
    if (!isRoot() && (compelToken == null || compelToken == originToken)) {
      settle(State.CANCELLED, CASCADED);
    }
  }

  synchronized boolean attachExecution(TaskExecution started) {
    execution = state == State.RUNNING ? started : null;
    return execution != null;
  }

  synchronized void detachExecution() {
    execution = null;
  }

  private synchronized boolean addChild(Task child) {
    if (state != State.RUNNING) {
      return false;
    }
    children = children == null ? new HashSet<>() : children;
    return children.add(child);
  }

  private synchronized void removeChild(Task child) {
    if (state == State.RUNNING) {
      children.remove(child);
    }
  }
}
