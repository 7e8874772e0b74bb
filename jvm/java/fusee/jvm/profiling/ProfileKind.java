package fusee.jvm.profiling;

/** What a profile's weights measure: samples, allocated bytes, or microseconds spent blocked. */
public enum ProfileKind { CPU, ALLOCATIONS, LOCKS }
