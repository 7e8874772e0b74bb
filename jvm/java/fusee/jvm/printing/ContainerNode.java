package fusee.jvm.printing;

import java.util.ArrayList;
import java.util.ConcurrentModificationException;
import java.util.Iterator;
import java.util.List;

/** A collection. It reads one element more than it shows, so it works on infinite sequences. */
public final class ContainerNode extends Node {
  /** The marker that Clojure prints after {@code *print-length*} elements. */
  private static final String LENGTH_MARKER = "...";
  /** A larger map is an index, not a record, and would use up the sample that it is part of. */
  private static final int MAX_SAMPLED_ENTRY_COUNT = 16;

  /** Supplies a container's content on demand. */
  public interface Source {
    Iterator<?> iterate();

    Node toNode(Object element);

    /** Returns the number of elements, or -1 if finding it would run code. */
    long getSize();
  }

  private final String open;
  private final String close;
  private final boolean isMap;
  private final long maxLength;
  private final boolean isTooDeep;
  private final Source source;
  private final List<Node> children = new ArrayList<>();
  private Iterator<?> elements;
  /** Whether there are elements after {@code children}. */
  private boolean hasMore;
  /** The next element, once it has been read but not yet shown. */
  private Node pending;
  private int pendingLength;
  private boolean hasMoreAfterPending;
  private boolean wasModified;
  private boolean isInSequence;

  public ContainerNode(String open, String close, boolean isMap, long maxLength, boolean isTooDeep, Source source) {
    this.open = open;
    this.close = close;
    this.isMap = isMap;
    this.maxLength = maxLength;
    this.isTooDeep = isTooDeep;
    this.source = source;
  }

  @Override
  int start(int available, boolean isInSequence) {
    this.isInSequence = isInSequence;
    elements = isTooDeep ? null : source.iterate();
    hasMore = isTooDeep ? source.getSize() != 0 : elements.hasNext();
    int length = open.length() + close.length() + getMarker(0, hasMore).length();
    return length + (length < available ? Math.max(0, addElement(available - length, available - length)) : 0);
  }

  @Override
  int extend(int available, boolean isSampling) {
    boolean hasSample = isMap ? children.size() >= MAX_SAMPLED_ENTRY_COUNT : !isInSequence && !children.isEmpty();
    return isSampling && hasSample ? UNCHANGED : addElement(available, Printout.SHORT_FORM_LENGTH);
  }

  private int addElement(int available, int shortFormLength) {
    int count = children.size();
    if (!hasMore || isTooDeep || count >= maxLength || (pending == null && !readElement(shortFormLength))) {
      return UNCHANGED;
    }
    int markerGrowth = getMarker(count + 1, hasMoreAfterPending).length() - getMarker(count, true).length();
    int cost = (count == 0 ? 0 : getSeparator().length()) + pendingLength + markerGrowth;
    if (cost > available) {
      return UNCHANGED;
    }
    children.add(pending);
    pending = null;
    hasMore = hasMoreAfterPending;
    // A print method can write nothing, and a negative cost would read as UNCHANGED.
    return Math.max(0, cost);
  }

  private boolean readElement(int shortFormLength) {
    if (wasModified) {
      return false;
    }
    Object element;
    try {
      element = elements.next();
      hasMoreAfterPending = elements.hasNext();
    } catch (ConcurrentModificationException error) {
      // A host thread may change a live collection. From a lazy seq, it is a failure of the user's code.
      if (source.getSize() < 0) {
        throw error;
      }
      wasModified = true;
      return false;
    }
    pending = source.toNode(element);
    pendingLength = pending.start(shortFormLength, isInSequence || !isMap);
    return true;
  }

  private String getSeparator() {
    return isMap ? ", " : " ";
  }

  private String getMarker(int shownCount, boolean isTruncated) {
    if (!isTruncated) {
      return "";
    }
    String marker = shownCount >= maxLength && !isTooDeep ? LENGTH_MARKER : ELLIPSIS;
    return shownCount == 0 ? marker : getSeparator().concat(marker);
  }

  @Override
  void render(Printout printout) {
    printout.text.append(open);
    for (int index = 0; index < children.size(); index++) {
      printout.text.append(index == 0 ? "" : getSeparator());
      children.get(index).render(printout);
    }
    printout.text.append(getMarker(children.size(), hasMore)).append(close);
    if (hasMore) {
      long omittedCount = source.getSize() - children.size();
      boolean isOverBudget = !(isTooDeep || wasModified || children.size() >= maxLength);
      Printout.Unit unit = isMap ? Printout.Unit.MAP_ENTRY : Printout.Unit.ELEMENT;
      printout.recordOmission(unit, Math.max(1, omittedCount), omittedCount > 0, isOverBudget);
    }
  }

  @Override
  void addChildrenTo(List<Node> level) {
    for (Node child : children) {
      child.addTo(level);
    }
  }
}
