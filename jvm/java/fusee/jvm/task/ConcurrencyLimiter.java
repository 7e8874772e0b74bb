package fusee.jvm.task;

import fusee.jvm.support.RequestException;
import java.util.LinkedHashSet;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.atomic.AtomicInteger;

/** Runs a fixed number of tasks at once, in submission order. A queued task holds no thread. */
public final class ConcurrencyLimiter {
  private record Submission(Task task, Callable<?> body) {}

  private final Set<Submission> queue = new LinkedHashSet<>();
  private long permits;

  public ConcurrencyLimiter(long permits) {
    if (permits < 1) {
      throw new RequestException("a gate needs at least 1 permit, not " + permits);
    }
    this.permits = permits;
  }

  public Task submit(Callable<?> body, StackTraceElement site) {
    Submission submission = new Submission(Task.createChild(site), body);
    synchronized (this) {
      queue.add(submission);
    }
    submission.task.addListener(() -> remove(submission));
    startNext(0);
    return submission.task;
  }

  private void startNext(int releasedPermits) {
    Submission next = acquireNext(releasedPermits);
    if (next != null) {
      // The permit is released when the body has exited and the task has settled, in either order.
      AtomicInteger remainingEvents = new AtomicInteger(2);
      Runnable release = () -> {
        if (remainingEvents.decrementAndGet() == 0) {
          startNext(1);
        }
      };
      TaskOperations.startThread(next.task, next.body, release);
      next.task.addListener(release);
    }
  }

  private synchronized Submission acquireNext(int releasedPermits) {
    permits += releasedPermits;
    for (var submissions = queue.iterator(); permits > 0 && submissions.hasNext(); ) {
      Submission next = submissions.next();
      submissions.remove();
      if (next.task.getState() == Task.State.RUNNING) {
        permits--;
        return next;
      }
    }
    return null;
  }

  private synchronized void remove(Submission submission) {
    queue.remove(submission);
  }
}
