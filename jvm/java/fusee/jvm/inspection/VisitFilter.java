package fusee.jvm.inspection;

/** A blocked Bloom filter of identity hash codes: about one byte for each visited object. */
final class VisitFilter {
  private static final int MIN_WORD_COUNT = 1 << 16;
  private static final int MAX_WORD_COUNT = 1 << 27;

  private final long[] words;

  VisitFilter(long byteCount) {
    words = new long[(int) Math.max(MIN_WORD_COUNT, Math.min(MAX_WORD_COUNT, byteCount / Long.BYTES))];
  }

  /** Returns true if {@code hashCode} is certainly new, and false if it was probably added before. */
  boolean add(int hashCode) {
    long mixed = hashCode * 0x9E3779B97F4A7C15L;
    mixed ^= mixed >>> 29;
    int index = (int) (((mixed >>> 32) * words.length) >>> 32);
    // A shift uses the low six bits of its distance.
    long bits = 1L << mixed | 1L << (mixed >>> 6) | 1L << (mixed >>> 12) | 1L << (mixed >>> 18);
    long word = words[index];
    words[index] = word | bits;
    return (word & bits) != bits;
  }
}
