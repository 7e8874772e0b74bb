package fusee.jvm.inspection;

import java.util.regex.Pattern;

/** Distinguishes the application's classes from the others by name. */
public final class ClassNames {
  private static final Pattern FUSEE_CLASS = Pattern.compile("fusee\\.(?!scratch\\.)");
  private static final Pattern PLATFORM_CLASS = Pattern.compile("(java|javax|jdk|sun|com\\.sun|clojure)\\.");

  private ClassNames() {}

  /** Code that an evaluation compiles in a scratch namespace is not Fusee's. */
  public static boolean isFusee(String className) {
    return FUSEE_CLASS.matcher(className).lookingAt();
  }

  /** Returns true for a class of the JDK or of Clojure. */
  public static boolean isPlatform(String className) {
    return PLATFORM_CLASS.matcher(className).lookingAt();
  }

  public static boolean isApplication(String className) {
    return !isPlatform(className) && !isFusee(className);
  }
}
