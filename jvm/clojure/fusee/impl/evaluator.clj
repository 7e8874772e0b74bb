(ns fusee.impl.evaluator
  "Evaluates the forms of one eval, as a REPL would. This is the top layer."
  (:require [clojure.string :as string]
            [fusee.api :as api]
            [fusee.impl.agent-guard :as agent-guard]
            [fusee.impl.autoload :as autoload]
            [fusee.impl.default-refers :as default-refers]
            [fusee.impl.exceptions :as exceptions]
            [fusee.impl.forms :as forms]
            [fusee.impl.hints :as hints]
            [fusee.impl.loader :as loader]
            [fusee.impl.reader :as reader]
            [fusee.impl.reflection :as reflection]
            [fusee.impl.result :as result]
            [fusee.impl.session :as session]
            [fusee.impl.settings :as settings]
            [fusee.task]
            [fusee.task.delegation :as delegation]
            [fusee.task.grounding :as grounding]
            [fusee.task.handle :as handle]
            [fusee.task.quiescent :as quiescent]
            [fusee.task.runtime :as task-runtime]
            [fusee.toolkit.changes :as changes]
            [fusee.toolkit.reloading.state :as reloading-state])
  (:import (clojure.lang Compiler LineNumberingPushbackReader Namespace Var)
           (fusee.jvm.evaluation Attribution Conveyance Evaluation Evaluation$Request Evaluation$Result SourceFiles)
           (fusee.jvm.natives Library)
           (fusee.jvm.output Console DeferredFlush Tees)
           (fusee.jvm.support HostChanges PrivateFields RequestException)
           (fusee.jvm.task Task)))

(autoload/require-on-demand
 [fusee.toolkit.shape :as shape])

(defonce ^{:dynamic true :private true
           :doc "The current eval. Binding conveyance carries it to futures and agents."}
  *evaluation* nil)

(defn- create-conveyance
  "Clojure has no public way to read the bindings of another thread, so this reads private fields."
  []
  (let [frames (.get (reflection/find-field Var "dvals") nil)
        bindings (reflection/find-field (class (Var/getThreadBindingFrame)) "bindings")
        value (reflection/find-field (.getReturnType (.getMethod Var "getThreadBinding" (make-array Class 0))) "val")
        read-binding (fn [thread target]
                       (when-some [frame (PrivateFields/readThreadLocal thread frames)]
                         (some->> (get (.get bindings frame) target) (.get value))))]
    (reify Conveyance
      (getBinding [_] *evaluation*)
      (readBinding [_ thread] (read-binding thread #'*evaluation*))
      (prepareAgentForStop [_ thread] (some-> (read-binding thread #'*agent*) (agent-guard/tolerate-stop! thread)))
      (getFutureExecutor [_] clojure.lang.Agent/soloExecutor)
      (getAgentExecutor [_] clojure.lang.Agent/pooledExecutor))))

(def ^:private api-namespace (the-ns 'fusee.api))

(defn install!
  "Connects the evaluator to the JVM. Called before the first eval after each opening of the endpoint."
  []
  (Attribution/setConveyance (create-conveyance))
  (let [record-tap #(Console/recordTap %)]
    (add-tap record-tap)
    (HostChanges/register "capture of tap> values" #(do (remove-tap record-tap) (Console/clearTaps))))
  (reloading-state/record-baseline!)
  (session/enable-api-aliases!)
  (HostChanges/register "the __r aliases" #(session/remove-api-aliases! api-namespace)))

(def ^:private repl-var
  "*repl*, which `add-lib` requires to be true. Nil before Clojure 1.12."
  (find-var 'clojure.core/*repl*))

(def ^:private scratch-refers
  (into {'res #'api/res 'evals #'api/evals} (filter #(:macro (meta (val %)))) (ns-publics 'fusee.task)))

;; A `context` is the map of what stays constant over the forms of one eval. Its :position is an
;; array that holds the number and the line of the current form.

(defn- refresh-scratch! [context]
  (when-some [symbols (seq (session/refresh-references! *ns* (:state context)))]
    (Library/write (.-id ^Evaluation (:evaluation context)) 0 "fusee"
                  (str ";; re-pointed after a reload: " (string/join ", " (sort symbols)) "\n"))))

(defn- read-next-form
  "Prepares the current namespace, records the position of the next form and reads it."
  [context]
  (let [^LineNumberingPushbackReader source (:source context)
        ^longs position (:position context)]
    (session/add-api-alias! *ns* api-namespace)
    (if (reader/skip-to-form! source)
      (do (when (identical? *ns* (:scratch context))
            (refresh-scratch! context))
          (aset position 0 (inc (aget position 0)))
          (aset position 1 (long (.getLineNumber source)))
          (var-set Compiler/LINE (Integer/valueOf (.getLineNumber source)))
          (var-set Compiler/COLUMN (Integer/valueOf (.getColumnNumber source)))
          (reader/read-form source))
      reader/end-of-input)))

(defn- await-tasks
  "Returns `value` with each task in it replaced by its result."
  [value realize-seqs?]
  (let [grounded (grounding/ground value realize-seqs?)]
    (if (instance? Task grounded) (.join ^Task grounded) grounded)))

(defn- await-tasks-and-print
  "Returns [value printed]. If the form created no task, printing doubles as the search for tasks."
  [evaluation value]
  (let [value (if (.-mayHoldTasks (Task/getCurrent)) (await-tasks value false) value)
        printed (result/print-safely evaluation value)]
    (if (result/holds-task? printed)
      (let [value (await-tasks value true)]
        [value (result/print-safely evaluation value)])
      [value printed])))

(defn- follow-reloaded-namespace!
  "tools.namespace and clj-reload replace a namespace, and a definition in the old one would be lost."
  []
  (when-some [current (find-ns (ns-name *ns*))]
    (when-not (identical? current *ns*) (set! *ns* current))))

(defn- eval-form
  "Evaluates `form`. Returns [value], or [value printed] for the last form."
  [context form]
  (let [^Evaluation evaluation (:evaluation context)
        scratch (:scratch context)
        findings (forms/analyze form)
        scratch-definitions (when (identical? *ns* scratch) (:defined-names findings))]
    (when findings
      (when (and (:history-symbol findings) (not (:binds-vars? findings)))
        (throw (hints/history-var-error (:history-symbol findings))))
      (default-refers/intern-evaluation-symbols! scratch (:evaluation-symbols findings) handle/wrap)
      (run! #(session/unmap-default-refer! scratch %) scratch-definitions))
    (agent-guard/protect-executors!)
    (delegation/record-form! evaluation *ns* form findings)
    (quiescent/connect!)
    (when (forms/loads-libs? form) (session/unmap-required-names! *ns* form))
    (let [running-form (changes/begin-form! evaluation form (:defined-names findings))
          value (quiescent/await-form-value *ns* form (try (eval form) (finally (changes/end-form! running-form))))]
      (follow-reloaded-namespace!)
      (doseq [sym scratch-definitions]
        (some->> (hints/describe-shadowed-var sym) (Library/addNote (.-id evaluation))))
      (if (reader/skip-to-form! (:source context))
        [(await-tasks value false)]
        (await-tasks-and-print evaluation value)))))

(defn- eval-form-as-task
  "Evaluates `form` as the parent of the tasks that it starts. Saves the session's settings and
  namespace even if it throws."
  [context form]
  (let [^Evaluation evaluation (:evaluation context)
        form-number (aget ^longs (:position context) 0)
        initial-namespace *ns*
        initial-mappings (.getMappings ^Namespace (:scratch context))]
    (Library/reportProgress (.-id evaluation) form-number nil)
    (try (task-runtime/call-as-form evaluation form-number form #(eval-form context form))
         (finally (settings/save-changes! (:state context) (:settings-snapshot context))
                  (session/report-definitions! (.-id evaluation) (:scratch context) (:state context) initial-mappings)
                  (when-not (identical? initial-namespace *ns*)
                    (Library/reportProgress (.-id evaluation) form-number (str *ns*)))))))

(defn- eval-forms [context]
  (loop [[value printed] nil]
    (let [form (read-next-form context)
          evaluation (:evaluation context)]
      (if (identical? form reader/end-of-input)
        (let [printed (or printed (result/print-safely evaluation value))]
          (Evaluation$Result. true value (result/render-value evaluation value printed shape/get-automatic-shape)))
        (recur (eval-form-as-task context form))))))

(defn- describe-failure [^Evaluation evaluation thrown ^longs position]
  (str (try (exceptions/explain thrown (.-id evaluation))
            ;; A throwable's own getMessage, getCause or getData can throw.
            (catch Throwable nested
              (str (.getName (class thrown)) "\nReading its message or cause threw " (.getName (class nested)))))
       (some->> (hints/describe-unresolved-symbol thrown (.scratch (.getRequest evaluation))) (str "\n"))
       (when (pos? (aget position 0))
         (str "\nin form " (aget position 0) ", which starts at line " (aget position 1)))))

(defn- find-initial-namespace [^Evaluation$Request request]
  (or (find-ns (symbol (.namespace request)))
      (throw (hints/missing-namespace-error (.namespace request) (.isNamespaceExplicit request) (.scratch request)))))

(defn- push-repl-bindings!
  "Pushes two frames, because a map of at most eight entries is built without hashing."
  [^Evaluation evaluation namespace]
  (push-thread-bindings {#'*ns* namespace #'*evaluation* evaluation
                         #'*file* (SourceFiles/registerSource evaluation) #'*source-path* (SourceFiles/getFile evaluation)
                         Compiler/LINE (Integer/valueOf 1) Compiler/COLUMN (Integer/valueOf 1)})
  ;; A REPL of the host's may have loaded clojure.test since the endpoint opened, with its own writer as the root.
  (let [test-out (session/find-bound-var (find-ns 'clojure.test) '*test-out*)]
    (push-thread-bindings (cond-> {#'*in* (reader/open-reader "") #'*out* (Tees/around *out*) #'*err* (Tees/around *err*)}
                            repl-var (assoc repl-var true)
                            (some-> test-out .isDynamic) (assoc test-out (Tees/around @test-out))))))

(defn evaluate
  "Runs the eval that is assigned to the calling thread. Returns its Evaluation$Result."
  []
  (loader/install!)
  (let [evaluation (Evaluation/getCurrent)
        request (.getRequest evaluation)
        state (session/get-state (.scratch request) (.session request))
        position (long-array 2)
        binding-frame (Var/getThreadBindingFrame)]
    (try
      (when-some [message (.syntaxError request)]
        (throw (RequestException. message)))
      (let [scratch (session/find-or-create-scratch (.scratch request))
            namespace (find-initial-namespace request)]
        (when (.isNamespaceExplicit request)
          (Library/reportProgress (.-id evaluation) 0 (str namespace)))
        (default-refers/refer-once! scratch state scratch-refers)
        (push-repl-bindings! evaluation namespace)
        (eval-forms {:evaluation evaluation :state state :scratch scratch :position position
                     :source (reader/open-reader (.code request)) :settings-snapshot (settings/push-bindings! state)}))
      (catch Throwable thrown
        ;; A cancelled eval already has its outcome.
        (if (.isOver evaluation)
          (throw thrown)
          (Evaluation$Result. false thrown (describe-failure evaluation thrown position))))
      (finally
        (Var/resetThreadBindingFrame binding-frame)
        (DeferredFlush/flushDeferred)))))
