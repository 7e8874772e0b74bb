package fusee.jvm.evaluation;

import java.util.Collection;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import java.util.function.Predicate;

/**
 * The functions that the code of one eval passes to futures, agents and executors, as in
 * {@code (send cache app/refresh)}. Those do not record whether an eval or the host submitted their work.
 */
public final class Delegation {
  private final Set<String> functionClasses = ConcurrentHashMap.newKeySet();
  private final Set<Future<?>> scheduledTasks = ConcurrentHashMap.newKeySet();
  /** Null unless it calls an executor. */
  private volatile Predicate<Object> bodyTest;
  private volatile long firstSequenceNumber;
  private volatile long endSequenceNumber = Long.MAX_VALUE;

  Delegation() {}

  /** Records that a form names the functions of {@code classNames}. */
  public void addFunctions(Collection<String> classNames) {
    functionClasses.addAll(classNames);
  }

  /** Records that a form calls an executor. {@code isIncluded} accepts the bodies that it may submit. */
  public void addExecutorUse(Predicate<Object> isIncluded) {
    if (bodyTest == null) {
      firstSequenceNumber = ScheduledTasks.getNextSequenceNumber();
    }
    bodyTest = bodyTest == null ? isIncluded : bodyTest.or(isIncluded);
  }

  void onCompletion() {
    if (usesExecutor()) {
      endSequenceNumber = ScheduledTasks.getNextSequenceNumber();
    }
  }

  boolean usesExecutor() {
    return bodyTest != null;
  }

  /** Returns its unfinished scheduled tasks. One that has been running since it was scheduled is missing. */
  Set<Future<?>> updateScheduledTasks() {
    scheduledTasks.addAll(ScheduledTasks.findWaiting(this));
    scheduledTasks.removeIf(Future::isDone);
    return scheduledTasks;
  }

  boolean includesBody(CallStack stack) {
    return stack.isBodyIn(functionClasses);
  }

  /** Whether the eval scheduled the task with {@code sequenceNumber} and {@code body}. */
  boolean includesScheduledTask(long sequenceNumber, Object body) {
    return firstSequenceNumber <= sequenceNumber && sequenceNumber < endSequenceNumber && bodyTest.test(body);
  }
}
