(ns fusee.impl.exceptions
  "Extracts the causes and stacks of a throwable. The native library prunes and renders them."
  (:require [fusee.impl.natives :as natives]
            [fusee.impl.printer :as printer]
            [fusee.impl.printer.throwables :as throwables])
  (:import (fusee.jvm.support Json RequestException)
           (fusee.jvm.task Rethrows TaskCancelledException)))

(def ^:private root-limits {:message-length 3000 :data-budget 2000})
(def ^:private wrapper-limits {:message-length 400 :data-budget 400})

(defn- capture-base-frames
  "Returns the frames that are on the stack when the code of a form starts."
  []
  (let [get-frames (fn [^Throwable probe]
                     (take-while #(not (.startsWith (.getClassName ^StackTraceElement %) "fusee.impl.exceptions"))
                                 (rest (.getStackTrace probe))))]
    (binding [*ns* (create-ns 'fusee.probe)]
      ;; The compiler interprets the value of a `def`, and compiles any other form.
      (try (-> (vec (get-frames (apply eval ['(new java.lang.Throwable)])))
               (into (get-frames @(eval '(def probe ((fn* [] (new java.lang.Throwable))))))))
           ;; Not *ns*: a stop inside the compiler can pop one binding frame too many.
           (finally (remove-ns 'fusee.probe))))))

(def ^:private base-frames
  "Not a delay, which would keep the error of a thread that is stopped while it computes them."
  (volatile! nil))

(defn- get-base-frames []
  (or @base-frames (locking base-frames (or @base-frames (vreset! base-frames (capture-base-frames))))))

(defn- truncate [^String text max-length]
  (let [max-length (long max-length)]
    (if (and text (< max-length (.length text)))
      (let [end (if (Character/isHighSurrogate (.charAt text (dec max-length))) (dec max-length) max-length)]
        (str (subs text 0 end) "… (" (- (.length text) end) " more characters)"))
      text)))

(defn describe-briefly
  "Returns the class and the truncated message of `thrown`. Its `toString` may be unbounded."
  [thrown]
  (str (.getName (class thrown)) (some->> (truncate (ex-message thrown) (:message-length wrapper-limits)) (str ": "))))

(defn- cause->map [thrown]
  {:class (symbol (.getName (class thrown))) :message (ex-message thrown) :data (ex-data thrown)})

(defn- get-field
  "Like `get`, except on a sorted map, which throws for a key of another type."
  [data k]
  (when-not (sorted? data) (get data k)))

(defn- syntax-error?
  "Returns true if the reader or the compiler rejected the code, so that no frame is the user's."
  [causes]
  (some #(or (#{:read-source :macro-syntax-check :compile-syntax-check} (get-field (ex-data %) :clojure.error/phase))
             (instance? clojure.lang.LispReader$ReaderException %))
        causes))

(defn- get-stacks [causes id]
  {:base (Json/convertFrames (into-array StackTraceElement (get-base-frames)))
   :stacks (mapcat (fn [^Throwable thrown]
                     (cons {:by (.getName (class thrown)) :frames (Json/convertFrames (.getStackTrace thrown))}
                           (map (fn [frames] {:by "deref" :frames (Json/convertFrames frames)}) (Rethrows/listStacks thrown id))))
                   causes)})

(defn- print-data [data budget]
  (try (let [printout (printer/print-value data budget)
             omissions (.describeOmissions printout)]
         (str printout (when omissions (str " (" omissions ")"))))
       (catch Throwable thrown (str "not printable: " (describe-briefly thrown)))))

(defn- print-cause [{:keys [class message data]} {:keys [message-length data-budget]}]
  ;; The compiler's data only repeats the position that its message has.
  (let [data (when-not (or (get-field data :clojure.error/phase) (get-field data :clojure.error/line))
               (cond-> data
                 (get-field data :clojure.spec.alpha/problems) (dissoc :clojure.spec.alpha/spec :clojure.spec.alpha/args)))]
    {:class (str class)
     :message (truncate message message-length)
     :data (when (seq data) (print-data data data-budget))}))

(defn- print-causes [{:keys [via] :as failure}]
  {:root (print-cause failure root-limits)
   ;; When the value of a `def` throws, the compiler adds a wrapper that misreports a syntax error.
   :via (for [wrapper via
              :when (not= :execution (get-field (:data wrapper) :clojure.error/phase))]
          (print-cause wrapper wrapper-limits))})

(defn- causes->map [[root & wrappers]]
  (assoc (cause->map root) :via (mapv cause->map wrappers)))

(defn throwable->failure
  "Returns `thrown` as {:class :message :data :via :trace :dropped}. The trace includes the rethrows by
  eval `id`, or if `id` is nil, by the last eval that rethrew it."
  [thrown id]
  (let [causes (throwables/get-causes thrown)
        {:keys [trace dropped]} (natives/query {:prune (get-stacks causes id)})]
    (assoc (causes->map causes) :trace (mapv #(update % :sym symbol) trace) :dropped dropped)))

(defn get-trace
  "Returns the sites of the throwable `thrown`: [{:sym :file :line}]."
  [thrown]
  (:trace (throwable->failure thrown nil)))

(defn render
  "Returns the text for `failure`, a result of `throwable->failure`."
  [failure]
  (natives/query {:render [(print-causes failure) (select-keys failure [:trace :dropped])]}))

(defn explain
  "Returns the text for `thrown`, the failure of eval `id`."
  [thrown id]
  (let [[root :as causes] (throwables/get-causes thrown)
        get-message #(truncate (ex-message root) (:message-length root-limits))]
    (cond (instance? RequestException root) (get-message)
          (instance? TaskCancelledException root) (str "This eval waited on work that was cancelled: " (get-message) ".")
          :else (natives/query {:explain [(print-causes (causes->map causes))
                                          (get-stacks (when-not (syntax-error? causes) causes) id)]}))))
