package fusee.jvm.instrumentation;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.FieldNode;
import org.objectweb.asm.tree.IincInsnNode;
import org.objectweb.asm.tree.LocalVariableNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.VarInsnNode;

/**
 * The variables of a method, and the instructions that assign them. Clojure sets a local to null at
 * its last use, so a line cannot read the slots: every assignment is reported instead. Indexes of
 * instructions are those of the method before weaving.
 */
final class LocalVariables {
  /** Reads a variable from {@code slot}, or from {@code field} of {@code this} if that is not null. */
  record Store(int variableIndex, Type type, int slot, String field) {}

  /** {@code type} is null where the class file has no variable table. */
  private record Range(int variableIndex, String name, Type type, int slot, int startIndex, int endIndex) {}

  private static final Type[] STORED_TYPES = {
    Type.INT_TYPE, Type.LONG_TYPE, Type.FLOAT_TYPE, Type.DOUBLE_TYPE, Type.getObjectType(Bytecode.OBJECT)
  };

  private final AbstractInsnNode[] instructions;
  private final boolean hasReceiver;
  /** By slot and name: javac emits one range for each branch that assigns a variable. */
  private final Map<String, Integer> variableIndexes = new HashMap<>();
  private final List<Range> ranges = new ArrayList<>();
  private final List<Store> initialStores = new ArrayList<>();

  LocalVariables(ClassNode type, MethodNode method) {
    instructions = method.instructions.toArray();
    hasReceiver = !Bytecode.isStatic(method);
    if (Bytecode.isClojureFunction(type) && hasReceiver) {
      addClosedOverLocals(type);
    }
    if (method.localVariables == null || method.localVariables.isEmpty()) {
      for (int slot = hasReceiver ? 1 : 0; slot < method.maxLocals; slot++) {
        addRange("local" + slot, null, slot, 0, instructions.length);
      }
    } else {
      for (LocalVariableNode variable : method.localVariables) {
        int startIndex = method.instructions.indexOf(variable.start);
        addRange(variable.name, Type.getType(variable.desc), variable.index, startIndex, method.instructions.indexOf(variable.end));
      }
    }
    ranges.sort(Comparator.comparingInt(Range::startIndex));

    Type[] parameterTypes = Type.getArgumentTypes(method.desc);
    int[] slots = Bytecode.getParameterSlots(method);
    for (int index = 0; index < slots.length; index++) {
      int slot = slots[index];
      Type parameterType = parameterTypes[index];
      ranges.stream().filter(range -> range.slot == slot).findFirst()
          .ifPresent(range -> initialStores.add(new Store(range.variableIndex, parameterType, slot, null)));
    }
  }

  /** Returns the parameters and closed-over locals. */
  List<Store> getInitialStores() {
    return initialStores;
  }

  /** Returns the assignment that the instruction at {@code index} makes, or null. */
  Store getStore(int index) {
    AbstractInsnNode node = instructions[index];
    if (node instanceof IincInsnNode increment) {
      return findStore(index, increment.var, Type.INT_TYPE);
    }
    if (node instanceof VarInsnNode store && store.getOpcode() >= Opcodes.ISTORE && store.getOpcode() <= Opcodes.ASTORE) {
      return isClearing(index, store.var) ? null : findStore(index, store.var, STORED_TYPES[store.getOpcode() - Opcodes.ISTORE]);
    }
    return null;
  }

  /** Returns the variables in scope at the instruction {@code index}, the innermost last. */
  LineScope getScope(int line, int index) {
    Map<Integer, String> names = new LinkedHashMap<>();
    for (Range range : ranges) {
      if (range.startIndex <= index && index < range.endIndex) {
        names.put(range.variableIndex, range.name);
      }
    }
    return new LineScope(line, names);
  }

  private void addClosedOverLocals(ClassNode type) {
    for (FieldNode field : type.fields) {
      if ((field.access & Opcodes.ACC_STATIC) == 0 && !field.name.startsWith("__")) {
        Range range = addRange(field.name, Type.getType(field.desc), -1, -1, instructions.length);
        initialStores.add(new Store(range.variableIndex, range.type, -1, field.name));
      }
    }
  }

  private Range addRange(String name, Type type, int slot, int startIndex, int endIndex) {
    int variableIndex = variableIndexes.computeIfAbsent(slot + " " + name, absent -> variableIndexes.size());
    Range range = new Range(variableIndex, name, type, slot, startIndex, endIndex);
    ranges.add(range);
    return range;
  }

  /**
   * A variable's range begins after its first assignment, so the store belongs to the first range of its
   * slot that ends after {@code index}. {@code this} is never assigned, only cleared.
   */
  private Store findStore(int index, int slot, Type storedType) {
    for (Range range : ranges) {
      if (range.slot == slot && index < range.endIndex && !(hasReceiver && slot == 0)) {
        boolean isNarrowInt = storedType == Type.INT_TYPE && range.type != null && range.type.getSort() < Type.INT;
        return new Store(range.variableIndex, isNarrowInt ? range.type : storedType, slot, null);
      }
    }
    return null;
  }

  /** Clojure clears a local with {@code aload n; aconst_null; astore n}. */
  private boolean isClearing(int index, int slot) {
    return index >= 2
        && instructions[index - 1].getOpcode() == Opcodes.ACONST_NULL
        && instructions[index - 2] instanceof VarInsnNode load
        && load.getOpcode() == Opcodes.ALOAD
        && load.var == slot;
  }
}
