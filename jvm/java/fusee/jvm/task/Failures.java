package fusee.jvm.task;

import java.io.InterruptedIOException;
import java.net.SocketException;
import java.nio.channels.AsynchronousCloseException;
import java.util.concurrent.CancellationException;

/** Classifies and describes throwables. Their methods are user code, so call these inside an execution. */
public final class Failures {
  private static final int MAX_MESSAGE_CHARS = 500;
  private static final int MAX_CAUSES = 32;

  private Failures() {}

  /** Returns whether {@code thrown}, or one of its causes, is how a cancel reaches running code. */
  public static boolean isCancellation(Throwable thrown) {
    Throwable cause = thrown;
    for (int depth = 0; cause != null && depth < MAX_CAUSES; depth++, cause = cause.getCause()) {
      if (cause instanceof StopError || cause instanceof InterruptedException || cause instanceof CancellationException
          || cause.getClass() == InterruptedIOException.class || cause instanceof AsynchronousCloseException
          || cause instanceof SocketException && "Closed by interrupt".equals(cause.getMessage())) {
        return true;
      }
    }
    return false;
  }

  /** Returns the class and a bounded message. The {@code toString} of an ex-info would print all of its data. */
  static String describe(Throwable thrown) {
    String name = thrown.getClass().getName();
    String message = thrown.getMessage();
    if (message == null || message.length() <= MAX_MESSAGE_CHARS) {
      return message == null ? name : name + ": " + message;
    }
    int end = MAX_MESSAGE_CHARS - (Character.isHighSurrogate(message.charAt(MAX_MESSAGE_CHARS - 1)) ? 1 : 0);
    return name + ": " + message.substring(0, end) + "… (" + (message.length() - end) + " more characters)";
  }
}
