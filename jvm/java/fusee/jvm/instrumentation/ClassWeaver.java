package fusee.jvm.instrumentation;

import java.util.ArrayList;
import java.util.List;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.analysis.Analyzer;
import org.objectweb.asm.tree.analysis.AnalyzerException;
import org.objectweb.asm.tree.analysis.BasicVerifier;

/** Rewrites a class file according to a {@link ClassPlan.Spec}. Retransformation can add no member. */
final class ClassWeaver {
  /** The most operand stack slots that woven code uses above the method's own. */
  private static final int EXTRA_STACK_SLOTS = 8;

  private ClassWeaver() {}

  static byte[] weave(byte[] classFile, ClassPlan.Spec spec) throws AnalyzerException {
    ClassNode type = Bytecode.readClass(classFile);
    List<MethodNode> wovenMethods = new ArrayList<>();
    for (MethodNode method : type.methods) {
      ClassPlan.ProbeSpec probe = spec.probes().get(method.name + method.desc);
      if (probe != null && new ProbeWeaver(type, method, probe).weave()) {
        method.maxStack += EXTRA_STACK_SLOTS;
        wovenMethods.add(method);
      }
    }
    wovenMethods.addAll(new ForwardWeaver(type, spec).weave());
    for (MethodNode method : wovenMethods) {
      // JDK 17 does not verify a retransformed boot class, and invalid code would crash it.
      new Analyzer<>(new BasicVerifier()).analyze(type.name, method);
    }
    // Nothing is computed: that would load classes, and needs stack maps that boot classes may lack.
    ClassWriter writer = new ClassWriter(0);
    type.accept(writer);
    return writer.toByteArray();
  }
}
