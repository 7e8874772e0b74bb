//! Every name of Fusee's JVM side that Rust depends on.
//!
//! `runtime::jni` resolves the whole table when the library loads. So a rename in `jvm/` fails the
//! start-up, instead of silently changing which stack frames are safe to stop.

/// The prefix of the file name that the code of an eval is compiled with.
pub const EVAL_FILE_PREFIX: &str = "fusee-eval-";
/// The prefix of the name of a session's scratch namespace.
pub const SCRATCH_PREFIX: &str = "fusee.scratch.s";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum MemberKind {
    Field,
    Method,
    StaticMethod,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Member {
    pub kind: MemberKind,
    pub class: &'static str,
    pub name: &'static str,
    pub descriptor: &'static str,
}

macro_rules! names {
    ($table:ident: $($(#[$doc:meta])* $constant:ident = $name:literal;)*) => {
        $($(#[$doc])* pub const $constant: &str = $name;)*
        pub const $table: &[&str] = &[$($constant),*];
    };
}

macro_rules! members {
    ($($(#[$doc:meta])* $constant:ident = $kind:ident($class:ident, $name:literal, $descriptor:literal);)*) => {
        $($(#[$doc])* pub const $constant: Member =
            Member { kind: MemberKind::$kind, class: $class, name: $name, descriptor: $descriptor };)*
        pub const MEMBERS: &[Member] = &[$($constant),*];
    };
}

/// A library from before control messages had a version defines this class. This one must not.
pub const UNVERSIONED_CONTROL: &str = "fusee.jvm.Bridge";

/// The package whose classes are defined in the bootstrap class loader.
pub const BOOT_PACKAGE: &str = "fusee.jvm.boot";

names! { CLASSES:
    CONTROL = "fusee.jvm.boot.Control";
    EMBEDDED_CLASS_LOADER = "fusee.jvm.boot.EmbeddedClassLoader";

    REQUEST_EXCEPTION = "fusee.jvm.support.RequestException";

    JOB = "fusee.jvm.natives.Job";
    LIBRARY = "fusee.jvm.natives.Library";
    RETENTION = "fusee.jvm.natives.Retention";

    STOP_ERROR = "fusee.jvm.task.StopError";
    TASK = "fusee.jvm.task.Task";
    TASK_CONTEXT = "fusee.jvm.task.TaskContext";
    TASK_EXECUTION = "fusee.jvm.task.TaskExecution";
    TASK_OPERATIONS = "fusee.jvm.task.TaskOperations";

    EVALUATION = "fusee.jvm.evaluation.Evaluation";
    HEAP_USAGE = "fusee.jvm.evaluation.HeapUsage";
    THREAD_LOCATION = "fusee.jvm.evaluation.ThreadLocation";

    BOUNDED_WRITER = "fusee.jvm.printing.BoundedWriter";
    CONTAINER_NODE = "fusee.jvm.printing.ContainerNode";
    PAIR_NODE = "fusee.jvm.printing.PairNode";
    PRINTOUT = "fusee.jvm.printing.Printout";

    EXIT_GUARD = "fusee.jvm.guard.ExitGuard";
    HEAP_GUARD = "fusee.jvm.guard.HeapGuard";

    HEAP_ANALYSIS = "fusee.jvm.inspection.HeapAnalysis";
    INSPECTOR = "fusee.jvm.inspection.Inspector";
    OBJECT_FIELDS = "fusee.jvm.inspection.ObjectFields";
    THREAD_DUMP = "fusee.jvm.inspection.ThreadDump";

    RECOMPILER = "fusee.jvm.profiling.Recompiler";

    INSTRUMENTER = "fusee.jvm.instrumentation.Instrumenter";

    STARTUP = "fusee.jvm.startup.Startup";
}

// As prefixes of class names, so with `_` for `-`.
names! { NAMESPACES:
    API_NAMESPACE = "fusee.api";
    AUTOLOAD_NAMESPACE = "fusee.impl.autoload";
    EVALUATOR_NAMESPACE = "fusee.impl.evaluator";
    PRINTER_NAMESPACE = "fusee.impl.printer";
    PROFILING_NAMESPACE = "fusee.toolkit.profiling";
    READER_NAMESPACE = "fusee.impl.reader";
    REFLECTION_NAMESPACE = "fusee.impl.reflection";
    RESULT_NAMESPACE = "fusee.impl.result";
    TASK_NAMESPACE = "fusee.task";
}

members! {
    JOB_CONSTRUCTOR = Method(JOB, "<init>", "(JILjava/lang/String;Ljava/lang/String;Ljava/lang/String;ZLjava/lang/String;Ljava/lang/String;)V");

    STOP_ERROR_CONSTRUCTOR = Method(STOP_ERROR, "<init>", "()V");
    TASK_AWAIT = Method(TASK, "await", "(Ljava/lang/Long;)Z");
    /// The frame below which a completion is being propagated through the task tree.
    TASK_PROPAGATE = StaticMethod(TASK_CONTEXT, "propagate", "(Ljava/lang/Runnable;)V");
    /// The frame through which a thread enters the code of an eval or a task.
    EXECUTION_ENTER = StaticMethod(TASK_EXECUTION, "enter", "(Ljava/util/concurrent/Callable;)Ljava/lang/Object;");
    EXECUTION_ADOPTED_FILE = Field(TASK_EXECUTION, "adoptedFile", "Ljava/lang/String;");
    EXECUTION_FORCED = Field(TASK_EXECUTION, "isForced", "Z");
    EXECUTION_DELAY_REASON = Field(TASK_EXECUTION, "delayReason", "Ljava/lang/String;");
    EXECUTION_IN_BODY = Field(TASK_EXECUTION, "isInBody", "Z");
    EXECUTION_OWNER_ID = Field(TASK_EXECUTION, "ownerId", "J");
    EXECUTION_DEFERRED_COUNT = Field(TASK_EXECUTION, "deferredCount", "J");
    EXECUTION_CANCEL_DEFERRED = Method(TASK_EXECUTION, "cancelDeferred", "(J)V");
    EXECUTION_DESCRIBE_FORM = Method(TASK_EXECUTION, "describeForm", "()Ljava/lang/String;");
    EXECUTION_SERIAL = Field(TASK_EXECUTION, "serial", "J");
    EXECUTION_THREAD = Field(TASK_EXECUTION, "thread", "Ljava/lang/Thread;");
    EXECUTION_UNWINDING = Field(TASK_EXECUTION, "isUnwinding", "Z");
    EXECUTION_VIRTUAL = Field(TASK_EXECUTION, "isVirtual", "Z");

    EVALUATION_CANCEL = Method(EVALUATION, "cancel", "(Z)Z");
    EVALUATION_GET_BY_ID = StaticMethod(EVALUATION, "getById", "(J)Lfusee/jvm/evaluation/Evaluation;");
    EVALUATION_RELEASE = StaticMethod(EVALUATION, "release", "(J)V");
    EVALUATION_REMOVE_SCRATCH = StaticMethod(EVALUATION, "removeScratch", "(Ljava/lang/String;)V");
    HEAP_USAGE_GET_USED_BYTES = StaticMethod(HEAP_USAGE, "getUsedBytes", "()J");
    THREAD_LOCATION_DESCRIBE = StaticMethod(THREAD_LOCATION, "describe", "(Lfusee/jvm/evaluation/Evaluation;)Ljava/lang/String;");

    EXIT_GUARD_IS_EXIT_ALLOWED = StaticMethod(EXIT_GUARD, "isExitAllowed", "()Z");
    HEAP_GUARD_ADD_OFFENDER = StaticMethod(HEAP_GUARD, "addOffender", "(JLjava/lang/String;)V");
    HEAP_GUARD_CREATE_SAMPLE = StaticMethod(HEAP_GUARD, "createSample", "(Ljava/lang/Object;)Ljava/lang/Object;");
    HEAP_GUARD_IS_ALIVE = StaticMethod(HEAP_GUARD, "isAlive", "(Ljava/lang/Object;)Z");
    HEAP_GUARD_FIND_OWNER_ID = StaticMethod(HEAP_GUARD, "findOwnerId", "()J");
    HEAP_GUARD_REQUEST_CHECK = StaticMethod(HEAP_GUARD, "requestCheck", "()V");
    HEAP_GUARD_STOP_CURRENT_THREAD = StaticMethod(HEAP_GUARD, "stopCurrentThread", "(JZ)V");

    INSTRUMENTER_TRANSFORM = StaticMethod(INSTRUMENTER, "transform", "(Ljava/lang/Class;[B)[B");

    STARTUP_INITIALIZE = StaticMethod(STARTUP, "initialize", "()V");
    STARTUP_START_WARM_UP = StaticMethod(STARTUP, "startWarmUp", "()V");
    STARTUP_ON_ENDPOINT_CLOSE = StaticMethod(STARTUP, "onEndpointClose", "(Z)[Ljava/lang/Object;");
    STARTUP_ON_ENDPOINT_OPEN = StaticMethod(STARTUP, "onEndpointOpen", "()V");
}
