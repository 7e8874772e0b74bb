package fusee.jvm.printing;

import java.util.List;

/** A part of a printed value. It starts in a short form, which {@link Printout} extends while the budget lasts. */
public abstract class Node {
  /** The result of {@link #extend} when the node is complete, or its next part does not fit. */
  static final int UNCHANGED = -1;
  static final String ELLIPSIS = "…";

  /** Chooses the short form and returns its length. Nested containers stop opening after {@code available} characters. */
  abstract int start(int available, boolean isInSequence);

  /**
   * Adds one element or one run of characters, if that takes at most {@code available} characters,
   * and returns how many it took. While {@code isSampling}, an outermost sequence shows only its first element,
   * and a map only its first entries.
   */
  abstract int extend(int available, boolean isSampling);

  abstract void render(Printout printout);

  void addTo(List<Node> level) {
    level.add(this);
  }

  void addChildrenTo(List<Node> level) {}
}
