package fusee.jvm.instrumentation;

import java.util.ArrayList;
import java.util.List;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.FrameNode;
import org.objectweb.asm.tree.InsnList;
import org.objectweb.asm.tree.MethodNode;

/** Instruction sequences and queries that the weavers share. A {@link MethodNode} serves as a code buffer. */
final class Bytecode {
  static final String OBJECT = "java/lang/Object";

  private Bytecode() {}

  static ClassNode readClass(byte[] classFile) {
    ClassNode type = new ClassNode();
    new ClassReader(classFile).accept(type, ClassReader.EXPAND_FRAMES);
    return type;
  }

  static boolean isStatic(MethodNode method) {
    return (method.access & Opcodes.ACC_STATIC) != 0;
  }

  static boolean isClojureFunction(ClassNode type) {
    return "clojure/lang/AFunction".equals(type.superName) || "clojure/lang/RestFn".equals(type.superName);
  }

  /** Returns the local variable slot of each parameter. */
  static int[] getParameterSlots(MethodNode method) {
    Type[] types = Type.getArgumentTypes(method.desc);
    int[] slots = new int[types.length];
    for (int index = 0, slot = isStatic(method) ? 0 : 1; index < types.length; slot += types[index++].getSize()) {
      slots[index] = slot;
    }
    return slots;
  }

  /** Returns the first real instruction at or after {@code node}, or null. */
  static AbstractInsnNode findInstruction(AbstractInsnNode node) {
    while (node != null && node.getOpcode() < 0) {
      node = node.getNext();
    }
    return node;
  }

  static List<FrameNode> getFrames(InsnList instructions) {
    List<FrameNode> frames = new ArrayList<>();
    for (AbstractInsnNode node : instructions) {
      if (node instanceof FrameNode frame) {
        frames.add(frame);
      }
    }
    return frames;
  }

  /** Emits a stack map frame with one value on the operand stack, unless {@code type} predates stack maps. */
  static void emitFrame(MethodNode code, ClassNode type, List<Object> locals, String stackType) {
    if ((type.version & 0xFFFF) >= Opcodes.V1_6) {
      code.visitFrame(Opcodes.F_NEW, locals.size(), locals.toArray(), 1, new Object[] {stackType});
    }
  }

  /** Pushes the handler with this id. */
  static void emitHandlerLookup(MethodNode code, int id) {
    code.visitFieldInsn(Opcodes.GETSTATIC, Hook.CLASS_NAME, Hook.FIELD_NAME, Hook.FIELD_DESCRIPTOR);
    code.visitLdcInsn(id);
    code.visitMethodInsn(Opcodes.INVOKEINTERFACE, "java/util/function/IntFunction", "apply", "(I)Ljava/lang/Object;", true);
  }

  /** Pushes {@code this}, or null in a static method. */
  static void emitReceiver(MethodNode code, MethodNode method) {
    if (isStatic(method)) {
      code.visitInsn(Opcodes.ACONST_NULL);
    } else {
      code.visitVarInsn(Opcodes.ALOAD, 0);
    }
  }

  static void emitBoxedLoad(MethodNode code, Type type, int slot) {
    code.visitVarInsn(type.getOpcode(Opcodes.ILOAD), slot);
    emitBox(code, type);
  }

  static void emitBox(MethodNode code, Type type) {
    String box = switch (type.getSort()) {
      case Type.BOOLEAN -> "java/lang/Boolean";
      case Type.CHAR -> "java/lang/Character";
      case Type.BYTE -> "java/lang/Byte";
      case Type.SHORT -> "java/lang/Short";
      case Type.INT -> "java/lang/Integer";
      case Type.FLOAT -> "java/lang/Float";
      case Type.LONG -> "java/lang/Long";
      case Type.DOUBLE -> "java/lang/Double";
      default -> null;
    };
    if (box != null) {
      code.visitMethodInsn(Opcodes.INVOKESTATIC, box, "valueOf", "(" + type.getDescriptor() + ")L" + box + ";", false);
    }
  }
}
