(ns fusee.task
  "Structured tasks, aliased `q` in scratch namespaces. A task started inside another is its child,
  and is cancelled when the parent settles. Tasks in a returned value are replaced by their values.
  Each `ms` is a number of milliseconds or a java.time.Duration."
  (:refer-clojure :exclude [await promise])
  (:require [fusee.impl.awaitable :as awaitable]
            [fusee.task.bindings :as bindings]
            [fusee.task.grounding :refer [ground]]
            [fusee.task.handle :as handle :refer [wrap]]
            [fusee.task.runtime :as runtime :refer [take-outcome to-body to-millis to-task]])
  (:import (fusee.jvm.support RequestException)
           (fusee.jvm.task Cleanups CompletionStages ConcurrencyLimiter Task Task$Handle TaskOperations)
           (java.util.function Function)))

;;; Starting

(defmacro task
  "Starts `forms` on a new thread, which is virtual from JDK 21. Returns their task."
  [& forms]
  (runtime/expand-start :thread forms))

(defmacro cpu-task
  "Starts `forms` on a pool with a thread for each core. For work that computes and does not wait."
  [& forms]
  (runtime/expand-start :cpu forms))

(defmacro q
  "Runs `forms` on the calling thread, and returns their outcome as a task."
  [& forms]
  (runtime/expand-start :inline forms))

(defn gate
  "Returns a gate that lets `n` of its `gate-task`s run at once."
  [n]
  (ConcurrencyLimiter. (long n)))

(defmacro gate-task
  "Starts `forms` when the gate `g` has a free permit. Until then they hold no thread."
  [g & forms]
  (runtime/expand-start g forms))

(defmacro compel
  "Evaluates `expression`, and exempts the tasks that it creates from cascading cancellation, so
  they outlive their form. A direct `cancel` still cancels them."
  [expression]
  `(runtime/call-compelled (fn* [] ~expression)))

(defn sleep
  "Returns a task of `value`, or nil, after `ms`. It holds no thread."
  ([ms] (sleep ms nil))
  ([ms value] (wrap (TaskOperations/sleep (to-millis ms "(q/sleep ms value)") (ground value)))))

(defn promise
  "Returns a task that (deliver p value), (p value) or (fail p throwable) completes. It has no
  parent, so a later eval can complete it."
  []
  (let [task (Task/createPromise)]
    (handle/wrap-promise task #(.completePromise task (ground %) nil))))

(defn- require-throwable [x usage]
  (if (instance? Throwable x) x (throw (RequestException. (str "Expected a Throwable in " usage)))))

(defn fail
  "Fails the promise `p` with `throwable`. Returns true if `p` had not been completed."
  [p throwable]
  (when-not (instance? Task$Handle p)
    (throw (RequestException. "Expected a q/promise as p in (q/fail p throwable)")))
  (.completePromise (.getTask ^Task$Handle p) nil (require-throwable throwable "(q/fail p throwable)")))

(defn failed-task
  "Returns a task that has failed with `throwable`."
  [throwable]
  (wrap (Task/ofFailure (require-throwable throwable "(q/failed-task throwable)"))))

(defn as-task
  "Returns a task of `x`: a task, a Future, a CompletionStage, or a value with or without tasks in it."
  [x]
  (wrap (to-task x)))

(defn as-cf
  "Returns a CompletableFuture with the outcome of `t`. Cancelling it does not cancel `t`."
  [t]
  (CompletionStages/toFuture (to-task t)))

;;; Transforming

(defn then
  "Returns a task of `f` applied to the values of the tasks, once they all have one."
  {:arglists '([t... f])}
  [& arguments]
  (let [f (last arguments)
        sources (mapv to-task (butlast arguments))]
    (wrap (TaskOperations/startAfterValues sources (to-body #(apply f (mapv (comp first take-outcome) sources)))))))

(defn handle
  "Returns a task of (f value throwable), of which one is nil. A cancellation of `t` skips `f`."
  [t f]
  (let [source (to-task t)]
    (wrap (TaskOperations/startAfterOutcome source (to-body #(apply f (take-outcome source)))))))

(defn catch
  "Returns a task of the value of `t`, or of (f throwable) for the first `f` whose class matches.
  A cancellation of `t` skips `f`."
  {:arglists '([t f] [t class f & more])}
  [t & clauses]
  (let [clauses (partition-all 2 (if (next clauses) clauses (cons Throwable clauses)))]
    (when-not (every? (fn [[type f]] (and (class? type) (ifn? f) (not (instance? Task$Handle f)))) clauses)
      (throw (RequestException. "catch takes a function, or pairs of a class and a function")))
    (handle t (fn [value thrown]
                (if thrown
                  ((or (some (fn [[type f]] (when (instance? type thrown) f)) clauses) (throw thrown)) thrown)
                  value)))))

;;; Side effects

(defn done
  "Calls (f value throwable) when `t` succeeds or fails. Returns a task of the outcome of `t`,
  unless `f` throws. A cancellation of `t` skips `f`."
  [t f]
  (let [source (as-task t)]
    (handle source (fn [value thrown] (then [(f value thrown)] (constantly source))))))

(defn ok
  "As `done`, but calls (f value), and only if `t` succeeds."
  [t f]
  (done t (fn [value thrown] (when-not thrown (f value)))))

(defn err
  "As `done`, but calls (f throwable), and only if `t` fails."
  [t f]
  (done t (fn [_ thrown] (when thrown (f thrown)))))

(defn finally
  "Calls (f value throwable cancelled?) once `t` settles, even if the returned task is cancelled.
  Returns a task of the outcome of `t`, unless `f` throws."
  [t f]
  (let [source (to-task t)]
    (wrap (Cleanups/addFinally source (to-body #(let [[value thrown] (take-outcome source)]
                                                  (f value thrown (= :cancelled (handle/get-state source)))))))))

(defn monitor
  "Calls (f) if `t` is still running after `ms`, and ignores what `f` throws. Returns `t` as a task."
  [t ms f]
  (let [source (to-task t)]
    (TaskOperations/monitor source (to-millis ms "(q/monitor t ms f)") (to-body f))
    (if (instance? Task$Handle t) t (wrap source))))

;;; Waiting, racing and retrying

(defn await
  "Returns a task of true once `t` settles, or of false after `ms`. It never cancels `t`."
  [t ms]
  (let [millis (to-millis ms "(q/await t ms)")]
    (wrap (runtime/observe [t] (fn [[source]] (TaskOperations/await source millis))))))

(defn timeout
  "Returns a task of the outcome of `t`. After `ms` it cancels `t`, and has the value `default`, or
  fails with a TimeoutException."
  ([t ms] (wrap (TaskOperations/timeout (to-task t) (to-millis ms "(q/timeout t ms)") false nil)))
  ([t ms default]
   ;; Grounding the default takes a thread, and busy tasks may have left none.
   (cond-> (wrap (TaskOperations/timeout (to-task t) (to-millis ms "(q/timeout t ms default)") true default))
     (or (coll? default) (awaitable/awaitable? default)) (then identity))))

(defn- start-race ^Task [sources cancels-losers? release]
  (TaskOperations/race sources (boolean cancels-losers?)
                       (fn [] (ex-info "No task succeeded" {:errors (mapv #(.getOutcome ^Task %) sources)}))
                       release))

(defn race
  "Returns a task of the first value among `tasks`, and cancels the rest. If all fail, so does the
  race, with their throwables under :errors."
  [& tasks]
  (wrap (start-race (mapv to-task tasks) true nil)))

(defn race-stateful
  "As `race`, and calls (release value) for each value that a loser produces, even after its cancellation."
  [release & tasks]
  (when (or (not (ifn? release)) (instance? Task$Handle release))
    (throw (RequestException. "race-stateful takes a function first: (q/race-stateful release t1 t2)")))
  (let [bound-release (bound-fn* release)]
    (wrap (start-race (vec (distinct (map to-task tasks))) true
                      (reify Function (apply [_ value] (ground (bound-release value))))))))

(defn any-of
  "As `race`, but it never cancels any of `tasks`."
  [& tasks]
  (wrap (runtime/observe tasks #(start-race % false nil))))

(defn retry
  "Returns a task of (f retry?), which is called again after a failure. `retry?` is false the first time.
    :retries         the number of further attempts (3)
    :backoff-ms      the delay before the first of them (2000)
    :backoff-factor  multiplies the delay after each one (2)
    :validate        (fn [value throwable]) returns the value to accept, or throws to retry
    :retry-callback  (fn [throwable retries-left ms]) is called before each delay"
  ([f] (retry f nil))
  ([f {:keys [retries backoff-ms backoff-factor validate retry-callback]
       :or {retries 3 backoff-ms 2000 backoff-factor 2}}]
   (letfn [(attempt [retry? retries-left delay-ms]
             (-> (cond-> (q (as-task (f retry?))) validate (handle validate))
                 (handle (fn [value thrown]
                           (cond (nil? thrown) value
                                 (not (pos? retries-left)) (throw thrown)
                                 :else (do (when retry-callback (retry-callback thrown retries-left (long delay-ms)))
                                           (then (sleep delay-ms)
                                                 (fn [_] (attempt true (dec retries-left) (* (double delay-ms) backoff-factor))))))))))]
     (attempt false retries (to-millis backoff-ms "(q/retry f {:backoff-ms ms})")))))

(defn cancel
  "Cancels `t`, its descendants and its inputs. Returns true if `t` had not settled."
  [t]
  (if (instance? Task$Handle t)
    (.cancel (.getTask ^Task$Handle t))
    (throw (RequestException. "cancel takes a task, as in (q/cancel (res 12)). For a future there is future-cancel."))))

;;; Combining

(defn qjoin
  "Returns a task of the last value, once all of `tasks` have one."
  [& tasks]
  (apply then (conj (vec tasks) (fn [& values] (last values)))))

(defn qmerge
  "Returns a task of `maps`, grounded and merged."
  [& maps]
  (apply then (conj (vec maps) merge)))

(defmacro qdo
  "Evaluates each form once the one before it has its value. Returns a task of the last."
  [& forms]
  (reduce (fn [previous form] `(then ~previous (fn* [_#] ~form)))
          `(q ~(first forms))
          (rest forms)))

(defmacro qlet
  "As `let`, but binds the values of tasks, and evaluates each expression as soon as the names that
  it uses are bound. Returns a task of the body."
  [bindings & forms]
  (when-not (and (vector? bindings) (even? (count bindings)))
    (throw (RequestException. "qlet takes a vector of pairs, as let does")))
  (bindings/expand-qlet bindings forms))

(defmacro if-qlet
  "As `if-let`, on the value of a task. Returns a task of the branch taken."
  ([binding consequent] `(if-qlet ~binding ~consequent nil))
  ([[pattern t] consequent alternative]
   `(then ~t (fn* [value#] (if-let [~pattern value#] ~consequent ~alternative)))))

(defmacro when-qlet
  "As `when-let`, on the value of a task. Returns a task of the body, or of nil."
  [binding & forms]
  `(if-qlet ~binding (do ~@forms)))

(defmacro qfor
  "As `for`, but eager. Returns a task of the vector of values. Bodies that start a task run in parallel."
  [bindings & forms]
  `(q (let [results# (java.util.ArrayList.)]
        (doseq ~bindings (.add results# (do ~@forms)))
        (vec results#))))

;;; Reading without blocking

(defn task?
  "Returns true if `x` is one of Fusee's tasks."
  [x]
  (instance? Task$Handle x))

(defn cancelled?
  "Returns true if `t` has been cancelled."
  [t]
  (= :cancelled (runtime/read-now t handle/get-state)))

(defn exceptional?
  "Returns true if `t` has failed or been cancelled."
  [t]
  (contains? #{:failed :cancelled} (runtime/read-now t handle/get-state)))

(defn get-now
  "Returns the value of `t`, or `default` while it runs. Throws what `t` threw."
  [t default]
  (runtime/read-now t #(deref (wrap %) 0 default)))

(defn get-ex
  "Returns the throwable of `t`, or nil unless it has failed or been cancelled."
  [t]
  (runtime/read-now t #(when (exceptional? (wrap %)) (second (take-outcome %)))))
