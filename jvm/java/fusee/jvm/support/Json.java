package fusee.jvm.support;

import com.grack.nanojson.JsonParser;
import com.grack.nanojson.JsonParserException;
import com.grack.nanojson.JsonWriter;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** The one encoding between the JVM and the library, for calls that are not typed natives. */
public final class Json {
  private Json() {}

  /** {@code value} consists of maps with string keys, collections, arrays, strings, numbers, booleans and nulls. */
  public static String encode(Object value) {
    return JsonWriter.string(value);
  }

  /** Returns maps, lists, strings, numbers, booleans and nulls. */
  public static Object decode(String json) {
    try {
      return JsonParser.any().from(json);
    } catch (JsonParserException error) {
      throw new IllegalStateException("the library returned invalid JSON", error);
    }
  }

  /** Returns {@code frames} as src/clojure/frame.rs reads them. */
  public static List<Object> convertFrames(StackTraceElement[] frames) {
    List<Object> converted = new ArrayList<>(frames.length);
    for (StackTraceElement frame : frames) {
      converted.add(Arrays.asList(frame.getClassName(), frame.getMethodName(), frame.getFileName(), frame.getLineNumber()));
    }
    return converted;
  }
}
