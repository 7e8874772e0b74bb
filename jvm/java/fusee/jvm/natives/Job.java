package fusee.jvm.natives;

/** A {@code registry::Job}. The code is read separately, because it may not fit in the heap. */
public record Job(long id, int codeLength, String session, String scratch, String namespace, boolean isNamespaceExplicit, String syntaxError,
    String fileName) {}
