package fusee.jvm.instrumentation;

import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import org.objectweb.asm.Label;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.FrameNode;
import org.objectweb.asm.tree.IincInsnNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.VarInsnNode;

/**
 * Makes the methods of a Clojure function ask their {@link Forwarder} for a replacement to call. Directly
 * linked callers call {@code invokeStatic}, and so do the instance methods. Those get their own copy of
 * the body, or a replacement that wraps the old function would be forwarded to itself.
 */
final class ForwardWeaver {
  private static final String FUNCTION = "clojure/lang/IFn";
  private static final String SEQ = "clojure/lang/ISeq";
  private static final String RUNTIME = "clojure/lang/RT";
  private static final Set<String> INSTANCE_METHODS = Set.of("invoke", "invokePrim", "doInvoke");

  private final ClassNode type;
  private final ClassPlan.Spec spec;

  ForwardWeaver(ClassNode type, ClassPlan.Spec spec) {
    this.type = type;
    this.spec = spec;
  }

  /** Returns the methods that it changed. */
  List<MethodNode> weave() {
    if (!spec.forwardsStaticCalls() && !spec.forwardsInstanceCalls()) {
      return List.of();
    }
    List<MethodNode> methods = new ArrayList<>();
    for (int index = 0; index < type.methods.size(); index++) {
      MethodNode method = type.methods.get(index);
      if (INSTANCE_METHODS.contains(method.name)) {
        type.methods.set(index, spec.forwardsStaticCalls() ? bypassStaticMethod(method) : method);
        methods.add(type.methods.get(index));
      }
    }
    if (spec.forwardsInstanceCalls()) {
      methods.forEach(this::insertForwarding);
    }
    for (MethodNode method : type.methods) {
      if (spec.forwardsStaticCalls() && method.name.equals("invokeStatic")) {
        insertForwarding(method);
        methods.add(method);
      }
    }
    return methods;
  }

  /** Returns a method that does what {@code method} does without calling {@code invokeStatic}. */
  private MethodNode bypassStaticMethod(MethodNode method) {
    for (AbstractInsnNode node : method.instructions) {
      if (node instanceof MethodInsnNode call && call.owner.equals(type.name) && call.name.equals("invokeStatic")) {
        if (method.name.equals("invoke") && !method.desc.equals(call.desc)) {
          // The boxed entry of a primitive arity.
          method.instructions.insert(new VarInsnNode(Opcodes.ALOAD, 0));
          method.instructions.set(call, new MethodInsnNode(Opcodes.INVOKEVIRTUAL, type.name, "invokePrim", call.desc));
          method.maxStack++;
          return method;
        }
        MethodNode body = type.methods.stream()
            .filter(candidate -> candidate.name.equals(call.name) && candidate.desc.equals(call.desc))
            .findFirst()
            .orElseThrow();
        return copyBody(body, method);
      }
    }
    return method;
  }

  private MethodNode copyBody(MethodNode body, MethodNode method) {
    MethodNode copy = new MethodNode(method.access, method.name, method.desc, method.signature, method.exceptions.toArray(String[]::new));
    body.accept(copy);
    body.instructions.resetLabels();
    // Slot 0 now holds `this`.
    for (AbstractInsnNode node : copy.instructions) {
      if (node instanceof VarInsnNode access) {
        access.var++;
      } else if (node instanceof IincInsnNode increment) {
        increment.var++;
      } else if (node instanceof FrameNode frame) {
        frame.local.add(0, Opcodes.TOP);
      }
    }
    copy.localVariables.forEach(variable -> variable.index++);
    copy.maxLocals++;
    if (method.name.equals("doInvoke")) {
      int restSlot = Type.getArgumentCount(method.desc);
      MethodNode cast = new MethodNode();
      cast.visitVarInsn(Opcodes.ALOAD, restSlot);
      cast.visitTypeInsn(Opcodes.CHECKCAST, SEQ);
      cast.visitVarInsn(Opcodes.ASTORE, restSlot);
      copy.instructions.insert(cast.instructions);
    }
    return copy;
  }

  private void insertForwarding(MethodNode method) {
    Type[] parameterTypes = Type.getArgumentTypes(method.desc);
    MethodNode code = new MethodNode();
    Label notForwarded = new Label();
    Bytecode.emitHandlerLookup(code, spec.forwarderId());
    Bytecode.emitReceiver(code, method);
    code.visitMethodInsn(Opcodes.INVOKEINTERFACE, "java/util/function/Function", "apply", "(Ljava/lang/Object;)Ljava/lang/Object;", true);
    code.visitInsn(Opcodes.DUP);
    code.visitJumpInsn(Opcodes.IFNULL, notForwarded);
    emitCall(code, method, parameterTypes);
    emitReturn(code, Type.getReturnType(method.desc));

    code.visitLabel(notForwarded);
    List<Object> locals = new ArrayList<>(Bytecode.isStatic(method) ? List.of() : List.of(type.name));
    for (Type parameterType : parameterTypes) {
      locals.add(switch (parameterType.getSort()) {
        case Type.LONG -> Opcodes.LONG;
        case Type.DOUBLE -> Opcodes.DOUBLE;
        default -> parameterType.getInternalName();
      });
    }
    Bytecode.emitFrame(code, type, locals, Bytecode.OBJECT);
    code.visitInsn(Opcodes.POP);
    method.instructions.insert(code.instructions);
    method.maxStack = Math.max(method.maxStack, parameterTypes.length + 3);
  }

  /** Calls the function on the operand stack with boxed arguments, because it may lack the primitive hints. */
  private static void emitCall(MethodNode code, MethodNode method, Type[] parameterTypes) {
    int[] slots = Bytecode.getParameterSlots(method);
    for (int index = 0; index < slots.length; index++) {
      Bytecode.emitBoxedLoad(code, parameterTypes[index], slots[index]);
      if (parameterTypes[index].getSort() == Type.OBJECT) {
        // This frame must not hold the head of a lazy seq.
        code.visitInsn(Opcodes.ACONST_NULL);
        code.visitVarInsn(Opcodes.ASTORE, slots[index]);
      }
    }
    if (method.name.equals("doInvoke") || method.desc.contains(SEQ + ";)")) {
      for (int index = 1; index < slots.length; index++) {
        code.visitMethodInsn(Opcodes.INVOKESTATIC, RUNTIME, "cons", "(Ljava/lang/Object;Ljava/lang/Object;)L" + SEQ + ";", false);
      }
      code.visitMethodInsn(Opcodes.INVOKEINTERFACE, FUNCTION, "applyTo", "(L" + SEQ + ";)Ljava/lang/Object;", true);
    } else {
      String descriptor = "(" + "Ljava/lang/Object;".repeat(slots.length) + ")Ljava/lang/Object;";
      code.visitMethodInsn(Opcodes.INVOKEINTERFACE, FUNCTION, "invoke", descriptor, true);
    }
  }

  private static void emitReturn(MethodNode code, Type returnType) {
    if (returnType.getSort() != Type.OBJECT) {
      String descriptor = "(Ljava/lang/Object;)" + returnType.getDescriptor();
      code.visitMethodInsn(Opcodes.INVOKESTATIC, RUNTIME, returnType.getClassName() + "Cast", descriptor, false);
    }
    code.visitInsn(returnType.getOpcode(Opcodes.IRETURN));
  }
}
