package fusee.jvm.printing;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.StringJoiner;

/**
 * The text of a value within a budget of characters, and what that text omits.
 *
 * <p>The budget is spent breadth first, so that one large element cannot hide its siblings. Before
 * that, a quarter goes to the first element of each outermost sequence, as a sample of the others.
 */
public final class Printout {
  /** How far an element's short form follows its first descendants. */
  static final int SHORT_FORM_LENGTH = 200;

  enum Unit {
    ELEMENT("element", "elements"),
    MAP_ENTRY("map entry", "map entries"),
    CHARACTER("character", "characters");

    private final String singular;
    private final String plural;

    Unit(String singular, String plural) {
      this.singular = singular;
      this.plural = plural;
    }
  }

  private static final Unit[] UNITS = Unit.values();

  final StringBuilder text = new StringBuilder();
  private final long[] omittedCounts = new long[UNITS.length];
  private final boolean[] isLowerBound = new boolean[UNITS.length];
  private final List<Object> tags = new ArrayList<>();
  private boolean isOverBudget;

  public Printout(Node root, int budget) {
    int length = root.start(Math.min(budget, SHORT_FORM_LENGTH), false);
    length += extendBreadthFirst(root, budget / 4 - length, true);
    extendBreadthFirst(root, budget - length, false);
    root.render(this);
  }

  /** Extends the nodes of each level in rotation, before any of the next. Returns the characters added. */
  private static int extendBreadthFirst(Node root, int available, boolean isSampling) {
    int added = 0;
    List<Node> level = new ArrayList<>();
    root.addTo(level);
    while (!level.isEmpty()) {
      Node[] growing = level.toArray(new Node[0]);
      for (int count = growing.length; count > 0; ) {
        int keptCount = 0;
        for (int index = 0; index < count; index++) {
          int cost = growing[index].extend(available - added, isSampling);
          if (cost != Node.UNCHANGED) {
            added += cost;
            growing[keptCount++] = growing[index];
          }
        }
        count = keptCount;
      }
      List<Node> nextLevel = new ArrayList<>();
      for (Node node : level) {
        node.addChildrenTo(nextLevel);
      }
      level = nextLevel;
    }
    return added;
  }

  void recordOmission(Unit unit, long count, boolean isExact, boolean isForBudget) {
    long total = omittedCounts[unit.ordinal()] + count;
    omittedCounts[unit.ordinal()] = total < 0 ? Long.MAX_VALUE : total;
    isLowerBound[unit.ordinal()] |= !isExact || total < 0;
    isOverBudget |= isForBudget;
  }

  void recordTag(Object tag) {
    if (tag != null) {
      tags.add(tag);
    }
  }

  /** Returns how many of the nodes shown have {@code tag}. */
  public int countTag(Object tag) {
    return Collections.frequency(tags, tag);
  }

  /** Whether the budget, and not only the limits on length and depth, caused an omission. */
  public boolean isOverBudget() {
    return isOverBudget;
  }

  /** Returns text such as "72 elements, at least 5 characters omitted", or null if nothing is. */
  public String describeOmissions() {
    StringJoiner counts = new StringJoiner(", ", "", " omitted").setEmptyValue("");
    for (Unit unit : UNITS) {
      long count = omittedCounts[unit.ordinal()];
      if (count > 0) {
        counts.add((isLowerBound[unit.ordinal()] ? "at least " : "") + count + " " + (count == 1 ? unit.singular : unit.plural));
      }
    }
    return counts.length() == 0 ? null : counts.toString();
  }

  @Override
  public String toString() {
    return text.toString();
  }
}
