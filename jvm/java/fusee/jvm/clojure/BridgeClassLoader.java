package fusee.jvm.clojure;

import java.net.URL;

/** Extends its parent with the classes and resources of a second loader, without exposing Fusee's libraries. */
final class BridgeClassLoader extends ClassLoader {
  static {
    registerAsParallelCapable();
  }

  private final ClassLoader second;
  private final String prefix;

  /** Only class names that start with {@code prefix} are looked up in {@code second}. */
  BridgeClassLoader(ClassLoader parent, ClassLoader second, String prefix) {
    super("fusee", parent);
    this.second = second;
    this.prefix = prefix;
  }

  @Override
  protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
    // The host never has these, and a miss in its classpath is slow.
    return name.startsWith("fusee.jvm.") ? second.loadClass(name) : super.loadClass(name, resolve);
  }

  @Override
  protected Class<?> findClass(String name) throws ClassNotFoundException {
    return name.startsWith(prefix) ? second.loadClass(name) : super.findClass(name);
  }

  @Override
  protected URL findResource(String path) {
    return path.startsWith(prefix.replace('.', '/')) ? second.getResource(path) : null;
  }
}
