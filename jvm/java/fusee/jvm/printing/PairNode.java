package fusee.jvm.printing;

import java.util.List;

/** Two nodes that are shown together or not at all: a map entry, or metadata and its value. */
public final class PairNode extends Node {
  private final String prefix;
  private final Node first;
  private final Node second;

  public PairNode(String prefix, Node first, Node second) {
    this.prefix = prefix;
    this.first = first;
    this.second = second;
  }

  @Override
  int start(int available, boolean isInSequence) {
    int length = prefix.length() + 1;
    length += first.start((available - length) / 2, isInSequence);
    return length + second.start(available - length, isInSequence);
  }

  @Override
  int extend(int available, boolean isSampling) {
    return UNCHANGED;
  }

  @Override
  void render(Printout printout) {
    printout.text.append(prefix);
    first.render(printout);
    printout.text.append(' ');
    second.render(printout);
  }

  @Override
  void addTo(List<Node> level) {
    first.addTo(level);
    second.addTo(level);
  }
}
