package fusee.jvm.boot;

import java.util.function.UnaryOperator;

/**
 * Receives control messages. It is defined in the bootstrap class loader, so that every class loader
 * and every later copy of the library reaches the copy that the JVM loaded first.
 */
public final class Control {
  private static volatile UnaryOperator<Object> dataHandler;

  private Control() {}

  /** Executes a {@code protocol::control::Message} and returns the reply, both as JSON. */
  public static native String sendJson(String message);

  /** Like {@link #sendJson}, with maps and lists, for a caller that has no JSON library. */
  public static Object send(Object message) {
    return dataHandler.apply(message);
  }

  public static void setDataHandler(UnaryOperator<Object> handler) {
    dataHandler = handler;
  }
}
