(ns fusee.api
  "Fusee's public functions, aliased `__r` in every namespace that an eval enters. Start with (__r/manual)."
  (:require [fusee.impl.autoload :as autoload]
            [fusee.impl.exceptions :as exceptions]
            [fusee.toolkit.changes :as changes]))

(autoload/require-on-demand
 [fusee.toolkit.console :as console]
 [fusee.toolkit.evaluations :as evaluations]
 [fusee.toolkit.finding :as finding]
 [fusee.toolkit.heap :as heap]
 [fusee.toolkit.manual :as manual]
 [fusee.toolkit.profiling :as profiling]
 [fusee.toolkit.outline :as outline]
 [fusee.toolkit.reading :as reading]
 [fusee.toolkit.refactoring :as refactoring]
 [fusee.toolkit.reloading :as reloading]
 [fusee.toolkit.replay :as replay]
 [fusee.toolkit.shape :as shape]
 [fusee.toolkit.testing :as testing]
 [fusee.toolkit.testing.selection :as selection]
 [fusee.toolkit.threads :as threads]
 [fusee.toolkit.usages :as usages]
 [fusee.toolkit.watching :as watching])

(defn manual
  "Prints how to work in this JVM, with the function to call for each symptom."
  []
  (manual/print-manual (ns-publics 'fusee.api)))

(defn nses
  "Lists namespaces, loaded or only on the classpath: [{:ns :loaded}].
  `match` is a regex, or a case-insensitive part of the name in which * matches anything. The project's
  namespaces come first."
  ([] (finding/nses))
  ([match] (finding/nses match)))

(defn vars
  "Searches loaded vars by name, then docstring; \"app/\" lists a namespace's vars.
  Returns definitions: exact names, then names that contain `match`, then docstrings that do, with the
  project's first in each group. `match` is a regex, or case-insensitive text in which * matches anything.
  \"shop/total\" searches only the namespaces that have shop in their name."
  [match]
  (finding/vars match))

(defn outline
  "Returns the definitions of the namespace `ns`, in source order.
  Private ones have :private, and those that hold a collection have its :count. A defmethod has :kind :method
  and :dispatch. A namespace that is not loaded is read from its source, and stays unloaded."
  [ns]
  (outline/outline ns))

(defn members
  "Lists the public constructors, methods and fields of a class.
  Each is {:name :kind :params :type}, with :static where it applies. Object's members are left out.
  `class` is a class, its name or an instance."
  [class]
  (finding/members class))

(defn doc
  "Prints the docstring of a var or a namespace."
  [sym]
  (reading/doc sym))

(defn source
  "Prints the source of a var, or of the form around a site.
  That includes what an eval defined."
  [sym]
  (reading/source sym))

(defn form
  "Like `source`, as data: the definition with :source.
  The comments directly above the form are part of it. Given a site, it is the top-level form around that
  line, so a defmethod or an extend-protocol is found too."
  [sym]
  (reading/form sym))

(defn file
  "A namespace's source, as a vector of lines.
  Line n is at index n - 1. Given a var, a definition or a site, it is the file that holds it."
  [ns]
  (reading/file ns))

(defn usages
  "Returns the sites that refer to a var or a namespaced keyword.
  Loaded classes give the calls in functions, closures and methods, directly linked or not, with no source.
  Source directories add macro uses, :refer entries, top-level forms and unloaded namespaces. Replaced
  definitions are left out. It cannot see names that are computed at run time."
  [sym-or-keyword]
  (usages/usages sym-or-keyword))

(defn shape
  "Summarizes data of any size: counts, keys, types, ranges and nils.
  :is is the narrowest predicate, :of describes elements, :keys describes a map's fields, and :missing counts
  the maps without a key. It realizes nothing that is lazy, and stops at 50 million values or 10 seconds.
  :partial gives the reason if the shape does not cover all of `x`."
  [x]
  (shape/get-shape x))

(defn threads
  "All threads, grouped by stack: deadlocked, blocked and busy ones first.
  Returns [{:threads :state :cpu :stack}], with :deadlock, :wants, :owner and :holds for locks. :cpu is the
  percentage of one core that the group used in the 100 ms that the call takes. :stack has the top site and
  the nearest application sites. With `match`, a regex or part of a name, returns those threads with their
  whole stacks. Virtual threads are included; the monitors that they hold or want are known from JDK 25."
  ([] (threads/threads))
  ([match] (threads/threads match)))

(defn profile-cpu
  "Finds the functions that use the CPU, for `ms` or while calling `f`.
  A duration profiles the whole JVM; a function of no arguments profiles that call, with its futures and tasks.
  Returns {:top :samples :ms :kind :stacks}. :top is [{:sym :file :line :self :total}], in percent, hottest
  first. :total includes callees. Time in library code counts in the :self of both the library's function and
  the nearest application function. :stacks is [{:weight :frames}], outermost frame first, and is not printed.
  The first profile of hot code has it recompiled, which adds a few seconds."
  [ms-or-f]
  (profiling/profile :cpu ms-or-f))

(defn profile-allocations
  "Like profile-cpu, weighted by allocated bytes.
  Each row of :top has the :class that it allocated most, and :bytes is the estimated total."
  [ms-or-f]
  (profiling/profile :allocations ms-or-f))

(defn profile-locks
  "Like profile-cpu, weighted by the time spent waiting for locks.
  It counts waits of at least 0.1 ms for a monitor, a java.util.concurrent lock or a semaphore. Each row of
  :top has the class of the :lock that it waited for most, and :blocked-us is the total in microseconds."
  [ms-or-f]
  (profiling/profile :locks ms-or-f))

(defn write-flame-graph
  "Writes a profile as a zoomable SVG, and returns the file's path.
  `path` must end in .svg, and defaults to a new temporary file. (write-flame-graph before after path?) draws
  `after`, with the functions whose share grew in red and those whose share shrank in blue."
  ([profile] (profiling/write-flame-graph profile))
  ([profile path] (profiling/write-flame-graph profile path))
  ([profile later-profile path] (profiling/write-flame-graph profile later-profile path)))

(defn find-largest-vars
  "The vars, static fields and threads that hold the most heap.
  Returns [{:sym :bytes :path :class :count}], largest first. :path leads to the value that has most of the
  bytes, and :class and :count describe that value. A row for a thread or for one of its locals has :thread.
  An object counts once, for its nearest root, and sizes can be 3% low. It runs beside the host, apart from
  a short pause to read the threads' locals; `options` are those of `instances`."
  ([] (heap/find-largest-vars nil))
  ([options] (heap/find-largest-vars options)))

(defn find-retainers
  "The reference paths that keep an object, or a class's instances, alive.
  `target` is an object, a class, a class's quoted name or a row of (instances). Returns [{:root :path}].
  For a class, :count is the number of instances that the root holds, largest first. :root has the :sym of a
  var, a static field or the function that has the local, and a :thread where it applies. A step of :path has
  :key, :index, :element, :field, :local (closed over), :deref or :thread-local. Weak and soft references and
  eval results are not paths. It runs as `find-largest-vars` does."
  ([target] (heap/find-retainers target nil))
  ([target options] (heap/find-retainers target options)))

(defn inspect-object
  "An object's fields, or a closure's captured locals, as a map.
  The keys are keywords, and the values are the live objects, private fields included. Given a class, it
  returns the static fields."
  [object]
  (heap/inspect-object object))

(defn instances
  "A class's live objects, or the largest classes. Pauses the JVM.
  The pause is a full collection and a heap walk, and its length is printed. A pause that is estimated above
  one second is refused, unless `options` are {:max-pause-ms n}. Subclasses count. At most 100,000 objects are
  returned, and the eval's result keeps them alive. With no class, or with only `options`, returns
  [{:class :count :bytes}] for the largest classes and the largest of the application's own."
  ([] (heap/instances))
  ([class] (heap/instances class))
  ([class options] (heap/instances class options)))

(defn console
  "Returns the application's recent output and tap> values: {:out :taps}.
  :out is a vector of lines, from stdout and stderr, including what loggers write there. The newest are last,
  so use take-last on a busy host."
  []
  (console/get-console))

(defn watch!
  "Records the calls of a function or Java method, for `calls`.
  It instruments bytecode, so it needs no source and sees directly linked calls and captured function values.
  `target` is a var or its symbol (also a multimethod or a protocol method), 'java.math.BigDecimal/divide for
  every overload, 'Class/new for the constructors, or a Throwable class, for each instance that is created.
  `options` is a map, or a number for :ms:
    :when     a predicate of the call map. It runs on the host's thread; if it throws or takes more than
              500 ms, the watch ends
    :limit    how many of the latest calls to keep (100)
    :ms       when the watch expires (600000)
    :stack?   true adds :stack, the callers as sites
    :line     makes one record each time that line is reached, with :locals. :when then runs at the line
    :callees  a regex of namespaces or classes. Adds :calls, the tree of calls made in them
  Returns {:sym :expires-in-ms}."
  ([target] (watching/watch! target nil))
  ([target options] (watching/watch! target options)))

(defn calls
  "The recorded calls, oldest first: {:args :value or :error :ms}.
  Each also has :thread and :at, :this for a Java method, and :caught for the exceptions that the function
  caught itself. The vector's metadata has the counts :seen, :matched and :dropped. Values are the live objects,
  or :fusee/collected once the garbage collector has taken one. They can be read until ten minutes after the
  watch ends."
  [target]
  (watching/calls target))

(defn unwatch!
  "Ends a watch, or all of them, and restores the bytecode.
  Returns the symbols of the targets."
  ([] (watching/unwatch!))
  ([target] (watching/unwatch! target)))

(defn replay-call
  "Repeats a recorded call on the current definition: {:before :after :same?}.
  `call` is an element of `calls`. :before and :after are values, or the exceptions that were thrown. The side
  effects happen again."
  [call]
  (replay/replay-call call))

(defn patch-var!
  "Sends calls of a redefined var's earlier functions to the new one.
  A redefinition reaches callers that use the var or are directly linked. Call this afterwards to also reach
  function values that were captured earlier, as in a route table or a `partial`. While the new function runs,
  its own calls of the old one run the old code. Later redefinitions stay patched. Returns {:sym :kind}."
  [sym]
  (changes/patch-var! sym))

(defn list-changes
  "What evals changed in host namespaces: [{:sym :kind :id :session :at}].
  :kind is :redefined, :patched, :added, :removed, :protocol (extended), or :method, with the :dispatch value
  of a multimethod. :id is the last eval that changed it."
  []
  (changes/list-changes))

(defn revert-changes!
  "Restores the original of one changed var, or of all of them.
  That covers its value, metadata, source, methods and bytecode. Returns the symbols. What reload! has loaded
  counts as the original."
  ([] (changes/revert-changes!))
  ([sym] (changes/revert-changes! sym)))

(defn reload!
  "Reloads the files that changed since they were loaded, and their dependents.
  It uses tools.namespace or clj-reload if the host has been using one. Returns {:reloaded :overwrote :via};
  :overwrote lists the definitions by evals that are now gone. Where they apply, it adds :removed (vars and
  methods that left the source), :unloaded (namespaces) and :differences (each way in which the JVM now differs
  from a fresh one, as a site with a :kind). After a failure, the next call resumes with what is :pending."
  []
  (reloading/reload!))

(defn run-tests
  "Runs clojure.test tests, and returns {:pass :fail :error :failures}.
  Fixtures and with-redefs affect the live system. Namespaces are loaded if needed, a regex selects them by
  name, and no argument means every loaded test. Each failure is a site. A namespace counts as one error if it
  fails to load, if its tests are older than its file, or if a fixture skips a test. :stale lists the namespaces
  under test that reload! would change. Finding no test is an error."
  [& nses-or-vars]
  (apply testing/run-tests nses-or-vars))

(defn plan-rename
  "Plans the rename of a var, a namespace or a namespaced keyword.
  Changes nothing, and returns {:edits :unresolved :files} for `apply-rename!`. :unresolved lists the matches
  that it will not edit, such as those in strings, comments and quoted data. It refuses a `new` name that
  would collide with another, or capture or be captured by one."
  [old new]
  (refactoring/plan-rename old new))

(defn apply-rename!
  "Writes all of the edits of a `plan-rename` result, or none.
  It refuses if a file has changed since the plan. A renamed namespace's file moves. It loads nothing, so call
  `reload!` next. Returns {:edit-count :written}."
  [plan]
  (refactoring/apply-rename! plan))

(defn list-changed-forms
  "Returns the top-level forms that differ from a git revision (HEAD).
  Each is a definition with :change, which is :added, :modified or :removed. Formatting and comments are not
  changes. Untracked files count as added."
  ([] (list-changed-forms "HEAD"))
  ([revision] (refactoring/list-changed-forms revision)))

(defn find-affected-tests
  "Returns the tests that can reach `definitions`, for `run-tests`.
  The default is (list-changed-forms). It follows references in source directories, loaded or not, through
  macros, multimethods and protocols, and may include tests that are not affected."
  ([] (find-affected-tests (list-changed-forms)))
  ([definitions] (selection/find-affected-tests definitions)))

(defn res
  "Returns eval `id` as a task; @(res 12) waits for it and returns its value."
  [id]
  (evaluations/get-task id))

(defn evals
  "Lists the retained evals, oldest first: [{:id :status :session :peer :at :code}]."
  []
  (evaluations/list-evaluations))

(defn log
  "Like `out`, with each line's time and thread: [{:at :thread :line}]."
  [id]
  (evaluations/get-log id))

(defn out
  "Returns the output of eval `id` as a vector of lines.
  If lines were dropped, the first element says so. An unfinished line is last."
  [id]
  (evaluations/get-output-lines id))

(defn tasks
  "Lists the last 1,000 tasks that an eval started. Returns
  [{:id :parent :state :site :started :ended :outcome :task}]. Ids count from 1, and a form's own
  tasks have no :parent. While a task runs, :task is the task itself, for q/cancel."
  [id]
  (evaluations/list-tasks id))

(defn scoped-fn
  "Wraps `f` to use this eval's bindings and output on any thread."
  [f]
  (evaluations/scoped-fn f))

(defn sessions
  "Lists the sessions, longest idle first: [{:session :ns :running :unread :idle-ms}]."
  []
  (evaluations/list-sessions))

(defn release!
  "Discards this session's unread results, and frees their values.
  Returns their ids."
  []
  (evaluations/release-results!))

(defn profile
  "Returns a throwable, or a failed eval's exception, as data.
  `e` is a throwable or an eval id. The result is {:class :message :data :via :trace :dropped} for the root
  cause. :via holds its wrappers, and :dropped counts the frames left out. For CPU time, see `profile-cpu`."
  [e]
  (evaluations/get-failure-data e))

(defn trace
  "Returns the sites in the stack trace of a throwable or a failed eval.
  `e` is a throwable or an eval id. Each site is {:sym :file :line}, with :from where another thread rethrew it."
  [e]
  (evaluations/get-trace e))

(defn render
  "Formats the result of `profile` as a failed eval shows it."
  [profile]
  (exceptions/render profile))

(defn failure
  "Returns the failure of eval `id` as text, as its result showed it."
  [id]
  (evaluations/get-failure-text id))
