package fusee.jvm.clojure;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;

/** Calls into one copy of Clojure by reflection, because these classes load before it and without it. */
record ClojureApi(ClassLoader loader) {
  /** Returns null if the namespace is not loaded or has no such var. */
  Object findVar(String namespace, String name) {
    Object found = call("Namespace", "find", null, toSymbol(namespace));
    return found == null ? null : call("Namespace", "findInternedVar", found, toSymbol(name));
  }

  Object invoke(String namespace, String name, Object... arguments) {
    return call("IFn", "invoke", findVar(namespace, name), arguments);
  }

  Object toSymbol(String name) {
    return call("Symbol", "intern", null, name);
  }

  /** Calls the public method of a class in clojure.lang that has this name and arity. */
  Object call(String className, String methodName, Object target, Object... arguments) {
    try {
      for (Method method : loadClass(className).getMethods()) {
        if (method.getName().equals(methodName) && method.getParameterCount() == arguments.length) {
          return method.invoke(target, arguments);
        }
      }
      throw new NoSuchMethodException(className + "." + methodName);
    } catch (ReflectiveOperationException error) {
      Throwable cause = error instanceof InvocationTargetException ? error.getCause() : error;
      throw new IllegalStateException("Clojure failed in " + className + "." + methodName, cause);
    }
  }

  ClassLoader createDynamicLoader(ClassLoader parent) {
    try {
      return (ClassLoader) loadClass("DynamicClassLoader").getConstructor(ClassLoader.class).newInstance(parent);
    } catch (ReflectiveOperationException error) {
      throw new IllegalStateException("cannot create a DynamicClassLoader", error);
    }
  }

  Class<?> loadClass(String className) {
    try {
      return Class.forName("clojure.lang." + className, true, loader);
    } catch (ClassNotFoundException error) {
      throw new IllegalStateException(error);
    }
  }
}
