package fusee.jvm.support;

/** A failure that its message fully describes, so it has no stack trace. */
public final class RequestException extends RuntimeException {
  private static final long serialVersionUID = 1;

  public RequestException(String message) {
    super(message, null, true, false);
  }
}
