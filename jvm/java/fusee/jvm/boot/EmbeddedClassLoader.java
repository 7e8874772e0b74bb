package fusee.jvm.boot;

import java.io.ByteArrayInputStream;
import java.io.InputStream;
import java.net.MalformedURLException;
import java.net.URL;
import java.net.URLConnection;
import java.net.URLStreamHandler;

/** Loads from an archive inside the library, so there is no file that a cleaner of /tmp could delete. */
public final class EmbeddedClassLoader extends ClassLoader {
  static {
    registerAsParallelCapable();
  }

  private static final String BOOT_PACKAGE = EmbeddedClassLoader.class.getPackageName();

  private final String archive;

  /** {@code archive} is a name in src/runtime/jni/archives.rs. */
  public EmbeddedClassLoader(String archive, ClassLoader parent) {
    super("fusee-" + archive, parent);
    this.archive = archive;
  }

  /** Searches the archive first: a miss in the parent costs a classpath scan and an exception. */
  @Override
  protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
    synchronized (getClassLoadingLock(name)) {
      Class<?> loaded = findLoadedClass(name);
      if (loaded != null) {
        return loaded;
      }
      // The library has defined this package in the bootstrap loader, from the same archive.
      byte[] content = name.startsWith(BOOT_PACKAGE) ? null : read(archive, name.replace('.', '/').concat(".class"));
      if (content != null) {
        return defineClass(name, content, 0, content.length);
      }
    }
    return getParent().loadClass(name);
  }

  /** Class files are not resources here, or Clojure would compare their dates with their sources'. */
  @Override
  protected URL findResource(String path) {
    byte[] content = path.endsWith(".class") ? null : read(archive, path);
    try {
      return content == null ? null : new URL("fusee", "", -1, "/".concat(path), new Handler(content));
    } catch (MalformedURLException error) {
      throw new IllegalStateException(error);
    }
  }

  /** Returns null if the archive has no entry at {@code path}. */
  private static native byte[] read(String archive, String path);

  private static final class Handler extends URLStreamHandler {
    private final byte[] content;

    Handler(byte[] content) {
      this.content = content;
    }

    @Override
    protected URLConnection openConnection(URL url) {
      return new URLConnection(url) {
        @Override
        public void connect() {}

        @Override
        public InputStream getInputStream() {
          return new ByteArrayInputStream(content);
        }
      };
    }
  }
}
