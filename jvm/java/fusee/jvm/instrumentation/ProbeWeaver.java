package fusee.jvm.instrumentation;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.FrameNode;
import org.objectweb.asm.tree.InsnList;
import org.objectweb.asm.tree.LabelNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.TryCatchBlockNode;
import org.objectweb.asm.tree.analysis.AnalyzerException;

/** Makes one method call its {@link Probe} on entry, and send its events to the {@link Invocation} that it gets. */
final class ProbeWeaver {
  private static final String INVOCATION = "java/util/function/ObjIntConsumer";

  private final ClassNode type;
  private final MethodNode method;
  private final ClassPlan.ProbeSpec spec;
  private final InsnList instructions;
  private final int invocationSlot;

  ProbeWeaver(ClassNode type, MethodNode method, ClassPlan.ProbeSpec spec) {
    this.type = type;
    this.method = method;
    this.spec = spec;
    this.instructions = method.instructions;
    this.invocationSlot = method.maxLocals;
  }

  /** Returns false if the method has nothing to report, and is unchanged. */
  boolean weave() throws AnalyzerException {
    // A constructor may not pass `this` on, or catch, before it has called another constructor.
    MethodInsnNode constructorCall = method.name.equals("<init>") ? findConstructorCall(method) : null;
    int firstIndex = constructorCall == null ? 0 : instructions.indexOf(constructorCall) + 1;
    Set<AbstractInsnNode> catchBlocks = findCatchBlocks(firstIndex);
    Map<AbstractInsnNode, Integer> lineStarts = SourceLines.findLineStarts(type, method, spec.lines());
    lineStarts.keySet().removeIf(node -> instructions.indexOf(node) < firstIndex);
    if (spec.isClosureOnly() && catchBlocks.isEmpty() && lineStarts.isEmpty()) {
      return false;
    }

    LocalVariables variables = lineStarts.isEmpty() ? null : new LocalVariables(type, method);
    Map<LabelNode, AbstractInsnNode> allocations = findUninitializedAllocations();
    AbstractInsnNode[] original = instructions.toArray();
    for (int index = firstIndex; index < original.length; index++) {
      AbstractInsnNode node = original[index];
      MethodNode before = new MethodNode();
      if (node instanceof FrameNode frame) {
        frame.local = addInvocationLocal(frame.local);
      }
      if (catchBlocks.contains(node)) {
        before.visitInsn(Opcodes.DUP);
        emitEvent(before, Invocation.CATCH);
      }
      if (lineStarts.containsKey(node)) {
        before.visitLdcInsn(variables.getScope(lineStarts.get(node), index).toText());
        emitEvent(before, Invocation.LINE);
      }
      if (node.getOpcode() >= Opcodes.IRETURN && node.getOpcode() <= Opcodes.RETURN) {
        emitReturnEvent(before);
      }
      instructions.insertBefore(node, before.instructions);
      LocalVariables.Store store = variables == null ? null : variables.getStore(index);
      if (store != null) {
        MethodNode after = new MethodNode();
        emitStoreEvent(after, store);
        instructions.insert(node, after.instructions);
      }
    }
    relabelAllocations(allocations);
    wrapBody(constructorCall, variables);
    method.maxLocals++;
    return true;
  }

  private void wrapBody(MethodInsnNode constructorCall, LocalVariables variables) {
    MethodNode entry = new MethodNode();
    emitEntry(entry);
    LabelNode start = new LabelNode();
    entry.instructions.add(start);
    if (constructorCall != null && constructorCall.owner.equals(type.name)) {
      entry.visitInsn(Opcodes.ACONST_NULL);
      emitEvent(entry, Invocation.DELEGATE);
    }
    if (variables != null) {
      variables.getInitialStores().forEach(store -> emitStoreEvent(entry, store));
    }
    if (constructorCall == null) {
      instructions.insert(entry.instructions);
    } else {
      instructions.insert(constructorCall, entry.instructions);
    }

    MethodNode handler = new MethodNode();
    LabelNode end = new LabelNode();
    handler.instructions.add(end);
    Bytecode.emitFrame(handler, type, addInvocationLocal(List.of()), "java/lang/Throwable");
    handler.visitInsn(Opcodes.DUP);
    emitEvent(handler, Invocation.THROW);
    handler.visitInsn(Opcodes.ATHROW);
    instructions.add(handler.instructions);
    // Last in the table, so that the method's own handlers come first.
    method.tryCatchBlocks.add(new TryCatchBlockNode(start, end, end, null));
  }

  private void emitEntry(MethodNode code) {
    Type[] parameterTypes = Type.getArgumentTypes(method.desc);
    int[] slots = Bytecode.getParameterSlots(method);
    Bytecode.emitHandlerLookup(code, spec.id());
    Bytecode.emitReceiver(code, method);
    code.visitIntInsn(Opcodes.SIPUSH, slots.length);
    code.visitTypeInsn(Opcodes.ANEWARRAY, Bytecode.OBJECT);
    for (int index = 0; index < slots.length; index++) {
      code.visitInsn(Opcodes.DUP);
      code.visitIntInsn(Opcodes.SIPUSH, index);
      Bytecode.emitBoxedLoad(code, parameterTypes[index], slots[index]);
      code.visitInsn(Opcodes.AASTORE);
    }
    code.visitMethodInsn(Opcodes.INVOKEINTERFACE, "java/util/function/BiFunction", "apply",
        "(Ljava/lang/Object;Ljava/lang/Object;)Ljava/lang/Object;", true);
    code.visitVarInsn(Opcodes.ASTORE, invocationSlot);
  }

  private void emitReturnEvent(MethodNode code) {
    Type returnType = Type.getReturnType(method.desc);
    code.visitInsn(switch (returnType.getSize()) {
      case 0 -> Opcodes.ACONST_NULL;
      case 1 -> Opcodes.DUP;
      default -> Opcodes.DUP2;
    });
    Bytecode.emitBox(code, returnType);
    emitEvent(code, Invocation.RETURN);
  }

  private void emitStoreEvent(MethodNode code, LocalVariables.Store store) {
    if (store.field() == null) {
      Bytecode.emitBoxedLoad(code, store.type(), store.slot());
    } else {
      code.visitVarInsn(Opcodes.ALOAD, 0);
      code.visitFieldInsn(Opcodes.GETFIELD, type.name, store.field(), store.type().getDescriptor());
      Bytecode.emitBox(code, store.type());
    }
    emitEvent(code, Invocation.STORE + store.variableIndex());
  }

  /** Pops the event's value from the operand stack. */
  private void emitEvent(MethodNode code, int event) {
    code.visitVarInsn(Opcodes.ALOAD, invocationSlot);
    code.visitInsn(Opcodes.SWAP);
    code.visitIntInsn(Opcodes.SIPUSH, event);
    code.visitMethodInsn(Opcodes.INVOKEINTERFACE, INVOCATION, "accept", "(Ljava/lang/Object;I)V", true);
  }

  private List<Object> addInvocationLocal(List<Object> frameLocals) {
    List<Object> locals = new ArrayList<>(frameLocals);
    int slotCount = 0;
    for (Object local : locals) {
      slotCount += Opcodes.LONG.equals(local) || Opcodes.DOUBLE.equals(local) ? 2 : 1;
    }
    for (; slotCount < invocationSlot; slotCount++) {
      locals.add(Opcodes.TOP);
    }
    locals.add(Bytecode.OBJECT);
    return locals;
  }

  /** Returns the call of {@code super(…)} or {@code this(…)}: the one that initializes no {@code new}. */
  static MethodInsnNode findConstructorCall(MethodNode constructor) {
    List<MethodInsnNode> calls = new ArrayList<>();
    int pendingAllocations = 0;
    for (AbstractInsnNode node : constructor.instructions) {
      if (node.getOpcode() == Opcodes.NEW) {
        pendingAllocations++;
      } else if (node instanceof MethodInsnNode call && call.name.equals("<init>")) {
        if (pendingAllocations == 0) {
          calls.add(call);
        } else {
          pendingAllocations--;
        }
      }
    }
    if (calls.size() != 1) {
      throw new IllegalArgumentException("a constructor has " + calls.size() + " calls of super or this, not 1");
    }
    return calls.get(0);
  }

  /** Returns the first instruction of each {@code catch}. A {@code finally} has no exception type. */
  private Set<AbstractInsnNode> findCatchBlocks(int firstIndex) {
    Set<AbstractInsnNode> starts = new LinkedHashSet<>();
    for (TryCatchBlockNode block : method.tryCatchBlocks) {
      if (block.type != null && instructions.indexOf(block.handler) >= firstIndex) {
        starts.add(Bytecode.findInstruction(block.handler));
      }
    }
    return starts;
  }

  /** A frame names an uninitialized object by the label of its {@code new}, so no code may come between the two. */
  private Map<LabelNode, AbstractInsnNode> findUninitializedAllocations() {
    Map<LabelNode, AbstractInsnNode> allocations = new HashMap<>();
    for (FrameNode frame : Bytecode.getFrames(instructions)) {
      for (List<Object> types : List.of(frame.local, frame.stack)) {
        for (Object frameType : types) {
          if (frameType instanceof LabelNode label) {
            allocations.put(label, Bytecode.findInstruction(label));
          }
        }
      }
    }
    return allocations;
  }

  private void relabelAllocations(Map<LabelNode, AbstractInsnNode> allocations) {
    Map<Object, Object> newLabels = new HashMap<>();
    allocations.forEach((label, allocation) -> {
      LabelNode newLabel = new LabelNode();
      instructions.insertBefore(allocation, newLabel);
      newLabels.put(label, newLabel);
    });
    for (FrameNode frame : Bytecode.getFrames(instructions)) {
      frame.local.replaceAll(frameType -> newLabels.getOrDefault(frameType, frameType));
      frame.stack.replaceAll(frameType -> newLabels.getOrDefault(frameType, frameType));
    }
  }
}
