package fusee.jvm.evaluation;

import fusee.jvm.task.TaskContext;
import fusee.jvm.task.TaskExecution;
import java.util.Arrays;
import java.util.concurrent.FutureTask;
import java.util.concurrent.locks.LockSupport;

/** Finds out from a thread's stack whose work it is doing. */
public final class Ownership {
  private static final StackWalker WALKER = StackWalker.getInstance();
  private static final long AWAIT_TIMEOUT_NANOS = 500_000_000;
  private static final long AWAIT_POLL_NANOS = 1_000_000;
  private static final String PMAP = "clojure.core$pmap";
  private static final String SCHEDULED_TASK = "java.util.concurrent.ScheduledThreadPoolExecutor$ScheduledFutureTask";

  /** The cancel that stops a piece of work. Unless it is {@code NONE}, the work is counted as its eval's. */
  enum CancelMode {
    DEFAULT,
    /** A host function may be computing a value that the host shares. */
    FORCE,
    NONE
  }

  /** Work that the guards apply to. */
  record Work(long evaluationId, CancelMode cancelMode) {}

  static {
    // The allocation callback must not be the first to load these classes.
    new Work(0, CancelMode.NONE);
  }

  private Ownership() {}

  /** Returns null for the host's work, and for a thread that is in a {@link TaskExecution}. */
  static Work findWork(Thread thread, CallStack stack) {
    StackTraceElement entry = stack.findEntry();
    boolean isConveyed = stack.isConveyed();
    Evaluation starter = isConveyed ? Attribution.readBinding(thread) : Attribution.readCredited(thread);
    long authorId = entry == null ? 0 : CallStack.findAuthorId(entry);
    if (starter != null && authorId != 0 && (starter.id == authorId || CallStack.isScratch(entry))) {
      return new Work(starter.id, CancelMode.DEFAULT);
    }
    // An executor does not record who submitted a task, but only an eval can name its private functions.
    if (stack.isEntryPrivateToEval()) {
      Evaluation author = Evaluation.findById(authorId);
      boolean isSubmittedByAuthor = (author != null && author.usesExecutor() && CallStack.findClassId(entry) != 0)
          || (entry.getClassName().contains("$eval") && !stack.isEntryCalledBy(SCHEDULED_TASK));
      return new Work(authorId, isSubmittedByAuthor ? CancelMode.DEFAULT : CancelMode.NONE);
    }
    if (starter == null) {
      Evaluation caller = Attribution.findJoiningCaller(thread);
      return caller != null ? new Work(caller.id, CancelMode.NONE) : null;
    }
    // The body is not the eval's code.
    boolean canAdopt = stack.findBodyFile() != null;
    if (!isConveyed) {
      return Attribution.readCreator(thread) == starter ? new Work(starter.id, canAdopt ? CancelMode.DEFAULT : CancelMode.NONE) : null;
    }
    if (canAdopt && starter.delegation != null && starter.delegation.includesBody(stack)) {
      return new Work(starter.id, CancelMode.FORCE);
    }
    // A host function submitted it. Any other future may be a worker of the host's.
    boolean isPartOfCall = ((stack.isAgentAction() || stack.isEntryCalledBy(PMAP)) && starter.mayHaveDelegatedWork()) || starter.mainThread.isAwaitingFutureOn(thread);
    return isPartOfCall ? new Work(starter.id, CancelMode.NONE) : null;
  }

  /** Returns the cancel of eval {@code id} that stops what {@code thread} is doing. */
  static CancelMode findCancelMode(Thread thread, long id) {
    Work work = findWork(thread, new CallStack(thread.getStackTrace()));
    return work != null && work.evaluationId() == id ? work.cancelMode() : CancelMode.NONE;
  }

  /** Returns the id of the eval that the calling thread's allocations count for, or 0. */
  public static long findGuardedIdOfCurrentThread() {
    Thread thread = Thread.currentThread();
    TaskExecution execution = TaskContext.readExecution(thread);
    if (execution != null) {
      return execution.owner.getId();
    }
    Work work = findWork(thread, captureCallerStack());
    return work == null ? 0 : work.evaluationId();
  }

  /** Whether the calling thread works for an eval, or is in one of its private functions. */
  public static boolean isCurrentThreadInvolved() {
    Evaluation current = Attribution.findCurrent();
    CallStack stack = captureCallerStack();
    return findGuardedIdOfCurrentThread() != 0
        || (current != null && (!current.isOver() || Attribution.readCredited(Thread.currentThread()) != null))
        || stack.hasFramePrivateToEval()
        || (current == null && (stack.isEntryCalledBy(FutureTask.class.getName()) || Attribution.hasRunningCaller(Thread.currentThread()))
            && isCurrentThreadAwaited());
  }

  /** An executor conveys nothing, and the eval that submitted the task or started the thread may not be waiting for it yet. */
  private static boolean isCurrentThreadAwaited() {
    Thread thread = Thread.currentThread();
    long deadline = System.nanoTime() + AWAIT_TIMEOUT_NANOS;
    while (!Evaluation.listRunning().isEmpty() && System.nanoTime() - deadline < 0) {
      if (Attribution.findJoiningCaller(thread) != null || Evaluation.listRunning().stream().anyMatch(evaluation -> evaluation.mainThread.isAwaitingFutureOn(thread))) {
        return true;
      }
      LockSupport.parkNanos(AWAIT_POLL_NANOS);
    }
    return false;
  }

  /** Keeps the agents whose actions work for eval {@code id} from failing when those are stopped. */
  public static void prepareAgentsForStop(long id) {
    for (ThreadSearch.Match match : ThreadSearch.search(evaluation -> evaluation.id == id)) {
      if (match.work().evaluationId() == id) {
        Attribution.prepareAgentForStop(match.thread());
      }
    }
  }

  /** Whether the calling thread is inside something that set its bindings on purpose. */
  static boolean isConveying() {
    return WALKER.walk(frames -> frames.map(StackWalker.StackFrame::getClassName).anyMatch(CallStack::isConveyor));
  }

  /** Omits Fusee's frames at the top, which would be the entry of a stack that has no other. */
  private static CallStack captureCallerStack() {
    StackTraceElement[] frames = new Throwable().getStackTrace();
    int start = 0;
    while (start < frames.length && frames[start].getClassName().startsWith(CallStack.FUSEE_JAVA)) {
      start++;
    }
    return new CallStack(Arrays.copyOfRange(frames, start, frames.length));
  }
}
