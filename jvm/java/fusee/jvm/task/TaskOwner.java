package fusee.jvm.task;

import java.util.List;
import java.util.Set;

/** The evaluation that a task belongs to. */
public interface TaskOwner {
  long getId();

  /** Returns the task that stands for the owner itself. */
  Task getRootTask();

  /** Returns the context class loader for the threads of its tasks. */
  ClassLoader getClassLoader();

  /** Records a new task and returns its number, counted from 1. */
  long addTask(Task task);

  /** Called when a task that was passed to {@link #addTask} has settled. */
  void removeTask(Task task);

  List<Task> getRecentTasks();

  /** Returns the executions that must end before the owner counts as cancelled. */
  Set<TaskExecution> getStoppingExecutions();

  /** Starts to stop the executions in {@link #getStoppingExecutions}. */
  void stopExecutions();

  /** Called when {@link #getStoppingExecutions} has become empty. */
  void onExecutionsStopped();

  boolean isMainExecution(TaskExecution execution);

  /** Whether the calling thread, which runs no task, is a future or a thread of this owner. */
  boolean ownsCurrentThread();

  boolean cancel(boolean force);

  /** Records that {@code reader}, which may be null, has read the owner's outcome. */
  void markDelivered(TaskOwner reader);

  /** Adds a line to the footer of the owner's result. */
  void addNote(String note);
}
