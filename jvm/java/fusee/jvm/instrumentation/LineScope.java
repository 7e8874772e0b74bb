package fusee.jvm.instrumentation;

import java.util.LinkedHashMap;
import java.util.Map;

/** A line and the variables in scope there, by index. Woven code carries it as a string constant. */
record LineScope(int line, Map<Integer, String> variableNames) {
  /** No name in a class file contains it. */
  private static final String SEPARATOR = ";";

  static LineScope parse(String text) {
    String[] parts = text.split(SEPARATOR);
    Map<Integer, String> names = new LinkedHashMap<>();
    for (int index = 1; index < parts.length; index += 2) {
      names.put(Integer.valueOf(parts[index]), parts[index + 1]);
    }
    return new LineScope(Integer.parseInt(parts[0]), names);
  }

  String toText() {
    StringBuilder text = new StringBuilder().append(line);
    variableNames.forEach((index, name) -> text.append(SEPARATOR).append(index).append(SEPARATOR).append(name));
    return text.toString();
  }
}
