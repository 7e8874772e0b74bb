package fusee.jvm.support;

/** The names of the scratch namespaces. */
public final class ScratchNamespaces {
  public static final String PREFIX = "fusee.scratch.";

  /** The prefix of those that belong to a session. src/registry/session.rs creates their names. */
  public static final String SESSION_PREFIX = "fusee.scratch.s";

  private ScratchNamespaces() {}
}
