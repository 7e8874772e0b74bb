package fusee.jvm.instrumentation;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Collection;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SortedSet;
import java.util.TreeSet;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.LineNumberNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.analysis.Analyzer;
import org.objectweb.asm.tree.analysis.AnalyzerException;
import org.objectweb.asm.tree.analysis.BasicInterpreter;

/** Relates source lines to instructions. */
public final class SourceLines {
  private SourceLines() {}

  /** Returns the lines that have code in the methods of {@code subscriptions}. */
  public static SortedSet<Integer> findLines(Collection<Subscription> subscriptions) {
    Class<?>[] classes = subscriptions.stream().map(Subscription::getWovenClass).distinct().toArray(Class<?>[]::new);
    Map<Class<?>, ClassNode> types = new HashMap<>();
    Instrumenter.readClassFiles(classes).forEach((type, classFile) -> types.put(type, Bytecode.readClass(classFile)));
    SortedSet<Integer> lines = new TreeSet<>();
    for (Subscription subscription : subscriptions) {
      for (MethodNode method : types.get(subscription.getWovenClass()).methods) {
        if (subscription.getMethodKey().equals(method.name + method.desc)) {
          int firstIndex = method.name.equals("<init>") ? findBodyIndex(method) : 0;
          for (AbstractInsnNode node : method.instructions) {
            if (node instanceof LineNumberNode line && method.instructions.indexOf(node) >= firstIndex) {
              lines.add(line.line);
            }
          }
        }
      }
    }
    return lines;
  }

  private static int findBodyIndex(MethodNode constructor) {
    return constructor.instructions.indexOf(ProbeWeaver.findConstructorCall(constructor));
  }

  /**
   * Returns the instructions at which execution arrives at one of {@code lines}, each with its line. The line
   * table has an entry for every call on a line, so those that can only follow another entry are left out.
   */
  static Map<AbstractInsnNode, Integer> findLineStarts(ClassNode type, MethodNode method, Set<Integer> lines)
      throws AnalyzerException {
    Map<AbstractInsnNode, Integer> starts = new HashMap<>();
    Map<Integer, List<Integer>> successors = lines.isEmpty() ? Map.of() : findSuccessors(type, method);
    for (int line : lines) {
      BitSet visited = new BitSet();
      Deque<Integer> pending = new ArrayDeque<>(List.of(0));
      while (!pending.isEmpty()) {
        int index = pending.pop();
        if (visited.get(index)) {
          continue;
        }
        visited.set(index);
        if (method.instructions.get(index) instanceof LineNumberNode entry && entry.line == line) {
          starts.put(Bytecode.findInstruction(entry), line);
        } else {
          pending.addAll(successors.getOrDefault(index, List.of()));
        }
      }
    }
    return starts;
  }

  private static Map<Integer, List<Integer>> findSuccessors(ClassNode type, MethodNode method) throws AnalyzerException {
    Map<Integer, List<Integer>> successors = new HashMap<>();
    new Analyzer<>(new BasicInterpreter()) {
      @Override
      protected void newControlFlowEdge(int index, int successor) {
        successors.computeIfAbsent(index, absent -> new ArrayList<>()).add(successor);
      }

      @Override
      protected boolean newControlFlowExceptionEdge(int index, int successor) {
        newControlFlowEdge(index, successor);
        return true;
      }
    }.analyze(type.name, method);
    return successors;
  }
}
