package fusee.jvm.evaluation;

import fusee.jvm.support.PrivateFields;
import fusee.jvm.task.TaskContext;
import fusee.jvm.task.TaskExecution;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.atomic.AtomicBoolean;

/** Finds the evaluation that a thread works for, which receives its output. */
public final class Attribution {
  /** The evaluation that started the thread, or whose {@code scoped-fn} it is in. */
  private static final InheritableThreadLocal<Evaluation> CREDITED =
      new InheritableThreadLocal<>() {
        @Override
        protected Evaluation childValue(Evaluation inherited) {
          Evaluation parent = findCurrent();
          return parent != null && ThreadCreation.capture().isDirect() ? parent : null;
        }
      };

  /** Unless {@code isByEvalCode}, a host function created the thread, outside any pool, while {@code evaluation} called it. */
  private record Origin(Evaluation evaluation, boolean isByEvalCode, AtomicBoolean wasJoined) {}

  private static final InheritableThreadLocal<Origin> ORIGIN =
      new InheritableThreadLocal<>() {
        @Override
        protected Origin childValue(Origin inherited) {
          Evaluation parent = findCurrent();
          if (parent == null) {
            return null;
          }
          parent.hasCreatedThread = true;
          ThreadCreation creation = ThreadCreation.capture();
          if (creation.isVirtual() && Evaluation.findById(parent.id) == parent) {
            ThreadSearch.VIRTUAL_THREAD_CREATORS.add(parent);
          }
          boolean isByEvalCode = creation.isByEval();
          return isByEvalCode || !creation.isPooled() ? new Origin(parent, isByEvalCode, new AtomicBoolean()) : null;
        }
      };

  /** Null until the evaluator has been loaded. */
  private static volatile Conveyance conveyance;

  private Attribution() {}

  public static void setConveyance(Conveyance implementation) {
    conveyance = implementation;
  }

  /** Runs {@code body} with its output credited to {@code evaluation}. */
  public static Object credit(Evaluation evaluation, Callable<?> body) throws Exception {
    Evaluation previous = CREDITED.get();
    CREDITED.set(evaluation);
    try {
      return body.call();
    } finally {
      CREDITED.set(previous);
    }
  }

  public static Evaluation readCredited(Thread thread) {
    return PrivateFields.readThreadLocal(thread, CREDITED);
  }

  /** Returns the evaluation whose code created {@code thread}, directly or by submitting to an executor. */
  static Evaluation readCreator(Thread thread) {
    Origin origin = PrivateFields.readThreadLocal(thread, ORIGIN);
    return origin != null && origin.isByEvalCode() ? origin.evaluation() : null;
  }

  /** Whether a host function created {@code thread} for an evaluation that is still running. */
  static boolean hasRunningCaller(Thread thread) {
    Origin origin = PrivateFields.readThreadLocal(thread, ORIGIN);
    return origin != null && !origin.isByEvalCode() && origin.evaluation().mainThread.isRunning();
  }

  /** Returns the evaluation that waits in a host function for {@code thread}, which that function may have created. */
  static Evaluation findJoiningCaller(Thread thread) {
    Origin origin = PrivateFields.readThreadLocal(thread, ORIGIN);
    if (origin == null || origin.isByEvalCode()) {
      return null;
    }
    boolean isJoined = origin.evaluation().mainThread.isJoiningInHostCode();
    origin.wasJoined().compareAndSet(false, isJoined);
    // The heap guard ends the wait before it has stopped the thread.
    return isJoined || (origin.wasJoined().get() && origin.evaluation().hasHeapFailure()) ? origin.evaluation() : null;
  }

  static void prepareAgentForStop(Thread thread) {
    if (conveyance != null && new CallStack(thread.getStackTrace()).isAgentAction()) {
      conveyance.prepareAgentForStop(thread);
    }
  }

  public static Evaluation readBinding(Thread thread) {
    return conveyance == null ? null : conveyance.readBinding(thread);
  }

  static ExecutorService findFutureExecutor() {
    return conveyance == null ? null : conveyance.getFutureExecutor();
  }

  static ExecutorService findAgentExecutor() {
    return conveyance == null ? null : conveyance.getAgentExecutor();
  }

  static Evaluation findCurrent() {
    // Reading a thread-local also creates it, without which a child thread inherits nothing.
    ORIGIN.get();
    Evaluation credited = CREDITED.get();
    TaskExecution execution = TaskContext.findExecution();
    if (execution != null) {
      return execution.owner == Evaluation.NONE ? null : (Evaluation) execution.owner;
    }
    if (credited != null) {
      return credited;
    }
    // A pooled thread keeps the bindings of its last future, so they count only inside one.
    Evaluation bound = conveyance == null ? null : conveyance.getBinding();
    return bound != null && Ownership.isConveying() ? bound : null;
  }
}
