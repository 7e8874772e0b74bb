package fusee.jvm.printing;

/** A leaf: a string, a token, or the text that a print method or {@code toString} produced. */
public final class TextNode extends Node {
  private static final String ESCAPED = "\"\\\n\t\r\f\b";
  private static final String ESCAPE_LETTERS = "\"\\ntrfb";
  private static final int STRING_STEP = 24;
  /** A truncated symbol or number is of little use, so these start longer than strings. */
  private static final int TOKEN_STEP = 80;

  private final String prefix;
  private final String text;
  private final String suffix;
  private final boolean isQuoted;
  /** The length of the complete text, of which {@code text} may be only the start. */
  private final long totalLength;
  private boolean isTotalExact = true;
  private boolean omitsElements;
  private Object tag;
  private int shownLength;

  private TextNode(String prefix, String text, long totalLength, boolean isQuoted, String suffix) {
    this.prefix = prefix;
    this.text = text;
    this.totalLength = totalLength;
    this.isQuoted = isQuoted;
    this.suffix = suffix;
  }

  public static TextNode ofToken(String text) {
    return new TextNode("", text, text.length(), false, "");
  }

  public static TextNode ofString(String text) {
    return new TextNode("\"", text, text.length(), true, "\"");
  }

  /** A string between {@code prefix} and {@code suffix}. {@code start} holds the first of its {@code totalLength} characters. */
  public static TextNode ofWrappedString(String prefix, String start, long totalLength, String suffix) {
    return new TextNode(prefix + '"', start, totalLength, true, '"' + suffix);
  }

  /** The output of a print method. {@code text} is the content of {@code writer}, possibly edited. */
  public static TextNode ofOutput(String text, BoundedWriter writer) {
    TextNode node = new TextNode("", text, text.length() + (writer.isFull() ? 1 : 0), false, "");
    node.isTotalExact = !writer.isFull();
    node.omitsElements = writer.omitsElements();
    return node;
  }

  /** Has {@link Printout#countTag} count this node if it is shown. */
  public TextNode withTag(Object tag) {
    this.tag = tag;
    return this;
  }

  @Override
  int start(int available, boolean isInSequence) {
    int length = prefix.length() + suffix.length() + (totalLength == 0 ? 0 : ELLIPSIS.length());
    return length + Math.max(0, extend(Integer.MAX_VALUE, false));
  }

  @Override
  int extend(int available, boolean isSampling) {
    int stepEnd = shownLength + (isQuoted ? STRING_STEP : TOKEN_STEP);
    int cost = 0;
    int index = shownLength;
    while (index < Math.min(stepEnd, text.length())) {
      int end = index + Character.charCount(text.codePointAt(index));
      int characterCost = isQuoted && ESCAPED.indexOf(text.charAt(index)) >= 0 ? 2 : end - index;
      // The last character replaces the ellipsis.
      characterCost -= end == totalLength ? ELLIPSIS.length() : 0;
      if (cost + characterCost > available) {
        break;
      }
      cost += characterCost;
      index = end;
    }
    boolean isUnchanged = index == shownLength;
    shownLength = index;
    return isUnchanged ? UNCHANGED : cost;
  }

  @Override
  void render(Printout printout) {
    StringBuilder output = printout.text.append(prefix);
    for (int index = 0; index < shownLength; index++) {
      int escape = isQuoted ? ESCAPED.indexOf(text.charAt(index)) : -1;
      if (escape < 0) {
        output.append(text.charAt(index));
      } else {
        output.append('\\').append(ESCAPE_LETTERS.charAt(escape));
      }
    }
    if (shownLength < totalLength) {
      output.append(ELLIPSIS);
      printout.recordOmission(Printout.Unit.CHARACTER, totalLength - shownLength, isTotalExact, true);
    }
    if (omitsElements) {
      printout.recordOmission(Printout.Unit.ELEMENT, 1, false, false);
    }
    output.append(suffix);
    printout.recordTag(tag);
  }
}
