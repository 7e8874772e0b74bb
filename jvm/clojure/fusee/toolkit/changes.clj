(ns fusee.toolkit.changes
  "Finds what evals change in the host's namespaces, makes redefinitions reach their callers, and reverts them."
  (:require [clojure.string :as str]
            [fusee.impl.autoload :as autoload]
            [fusee.impl.natives :as natives]
            [fusee.impl.session :as session]
            [fusee.toolkit.classpath :as classpath]
            [fusee.toolkit.var-snapshots :as var-snapshots])
  (:import (clojure.lang Namespace Var)
           (fusee.jvm.evaluation Evaluation)
           (fusee.jvm.inspection Inspector)
           (fusee.jvm.natives Library)
           (fusee.jvm.support HostChanges RequestException)
           (java.lang.ref SoftReference)
           (java.util.concurrent ConcurrentLinkedDeque)
           (java.util.concurrent.locks ReentrantLock)))

(autoload/require-on-demand
 [fusee.toolkit.change-log :as change-log]
 [fusee.toolkit.definitions :as definitions]
 [fusee.toolkit.names :as names]
 [fusee.toolkit.redirects :as redirects])

(def ^:private ^ReentrantLock lock (ReentrantLock.))

(def ^:private latest-snapshot
  "A soft reference to a volatile that holds the snapshot. Only a running form holds that volatile
  strongly, so values that the host has replaced since can be collected."
  (volatile! (SoftReference. nil)))

(deftype RunningForm [id session file form snapshot watched-vars skip-revisions!])

(def ^:private ^ConcurrentLinkedDeque running-forms (ConcurrentLinkedDeque.))

(def ^:private reloading? (volatile! false))

(def ^:private redefinition-listener (volatile! (fn [])))

(defn set-redefinition-listener!
  "Makes `listener` the function that is called, with no arguments, after a var may have a new value."
  [listener]
  (vreset! redefinition-listener listener))

(defmacro ^:private with-lock [& body]
  `(do (.lock lock) (try ~@body (finally (.unlock lock)))))

(defn- get-snapshot-holder []
  (or (.get ^SoftReference @latest-snapshot)
      (with-lock
        (or (.get ^SoftReference @latest-snapshot)
            (let [holder (volatile! (var-snapshots/take-snapshot nil))]
              (vreset! latest-snapshot (SoftReference. holder))
              holder)))))

(defn- mentions? [^RunningForm running-form ^Var target]
  (some #(and (symbol? %) (= (name %) (name (.sym target)))) (tree-seq coll? seq (.-form running-form))))

(defn- find-author
  "Returns the running form that made `difference`, or nil if the host or the loading of a lib may have."
  [{:keys [multimethod old new old-meta] ^Var target :var} new-namespaces]
  (let [forms (vec running-forms)
        defined? (not (identical? old-meta (meta target)))
        loaded-method? (fn [namespace] (str/starts-with? (.getName (class new)) (str (munge (name (ns-name namespace))) "$")))
        evident? (cond multimethod (not-any? loaded-method? new-namespaces)
                       (or (identical? var-snapshots/absent old) (instance? clojure.lang.Var$Unbound old)) false
                       (definitions/protocol? new) (empty? new-namespaces)
                       :else (or defined? (fn? new)))
        current-id (some-> (Evaluation/getCurrent) .-id)]
    ;; Each `extend` rebinds the protocol's methods, and restoring the protocol rebinds them again.
    (when-not (and (:protocol old-meta) (not defined?))
      (or (first (filter #(and defined? (not multimethod) (= (.-file ^RunningForm %) (:file (meta target)))) forms))
          (first (filter #(mentions? % target) forms))
          (when evident?
            (or (first (filter #(= current-id (.-id ^RunningForm %)) forms)) (peek forms)))))))

(defn- reloaded?
  "Returns true if a reload made `difference`, and not an eval that runs beside it."
  [{:keys [multimethod new] target :var}]
  (and @reloading?
       (let [file (if (and multimethod (fn? new)) (Inspector/getSourceFile (class new)) (:file (meta target)))]
         (not-any? #(= file (.-file ^RunningForm %)) running-forms))))

(defn- describe-change [{:keys [multimethod dispatch] target :var}]
  (str (symbol target) (when multimethod (binding [*print-length* 5 *print-level* 3] (str " for " (pr-str dispatch))))))

(declare revert-entries!)

(defn- register-host-change [difference]
  (let [change (select-keys difference [:var :multimethod :dispatch])]
    (HostChanges/registerPersistent (str "definition of " (describe-change change))
                                    #(revert-entries! (fn [] (some-> (change-log/find-entry change) vector))))))

(defn- record-difference!
  "Updates the change log. Returns :restored if `difference` leaves the var as the host's own, or else nil."
  [{:keys [new baseline?] ^Var target :var ^RunningForm author :author :as difference}]
  (let [entry (change-log/find-entry difference)
        host-change? (and author (not (var-snapshots/scratch-namespace? (.ns target))))]
    (when host-change?
      (natives/query {:audit-redefinition [(.-id author) (describe-change difference)]}))
    (cond
      baseline?
      (do (some-> entry change-log/remove-entry!) nil)

      ;; Data that the host has replaced since is not an eval's to revert.
      (and entry (or (change-log/original? entry new) (not (or author (fn? new)))))
      (do (change-log/remove-entry! entry) :restored)

      host-change?
      (do (change-log/record! difference {:id (.-id author) :session (.-session author)} register-host-change) nil))))

(defn- join-symbols [differences]
  (let [symbols (sort (map (comp symbol :var) differences))]
    (str (str/join ", " (take 5 symbols)) (when (< 5 (count symbols)) (str " and " (- (count symbols) 5) " more")))))

(defn- add-notes! [differences describe]
  (doseq [[^RunningForm author own-differences] (group-by :author differences)
          :when author]
    (Library/addNote (.-id author) (str "redefined — " (join-symbols own-differences) ": " (describe own-differences)))))

(defn- describe-redirect [differences]
  (if (every? (comp redirects/patched? :var) differences)
    "all callers get the new definition"
    (str "directly linked callers get the new definition too · for function values captured earlier, "
         (when (next differences) "patch each var, as in ")
         "(__r/patch-var! '" (first (sort (map (comp symbol :var) differences))) ")")))

(defn- redirect-callers! [differences restored]
  (let [redefinition? (fn [{:keys [author old new old-meta] target :var}]
                        (and (not (identical? var-snapshots/absent new))
                             (or (redirects/redirected? target) (and author (fn? old) (not (:macro old-meta))))))
        groups (group-by #(when (fn? (:old %)) (redirects/find-obstacle (:var %) (:old %))) (filter redefinition? differences))
        redirected (groups nil)]
    (doseq [[obstacle group] (dissoc groups nil)]
      (add-notes! group (constantly (str "directly linked callers keep the old definition: " obstacle))))
    (when (or redirected (seq restored))
      (try (redirects/update-redirects! redirected restored)
           (add-notes! redirected describe-redirect)
           (catch RequestException error
             (Library/logWarning (ex-message error))
             (add-notes! redirected (constantly (str "directly linked callers keep the old definition. " (ex-message error)))))))))

(defn- list-source-paths
  "Returns the canonical paths of the files that define the vars of `changes`, which are differences or entries."
  [changes]
  (into [] (comp (map (comp :file meta :var)) (filter string?) (distinct) (keep classpath/find-canonical-path)) changes))

(defn- report-redefined-files! [differences]
  (when-some [paths (->> differences
                         (remove #(or (:baseline? %) (:multimethod %) (identical? (:old-meta %) (meta (:var %)))))
                         list-source-paths
                         not-empty)]
    (natives/query-index :record-redefinitions paths)))

(defn- process-differences! [holder]
  (let [previous @holder
        snapshot (vreset! holder (var-snapshots/take-snapshot previous))
        new-namespaces (var-snapshots/list-new-namespaces previous snapshot)
        differences (mapv #(assoc % :author (find-author % new-namespaces) :baseline? (reloaded? %))
                          (var-snapshots/diff-snapshots previous snapshot))
        {restored :restored changed nil} (group-by record-difference! differences)]
    (when (seq differences)
      (report-redefined-files! changed)
      (redirect-callers! (remove :multimethod changed) (remove :multimethod restored)))
    (@redefinition-listener)))

(defn synchronize!
  "Records the changes since the last call, and redirects the callers of redefined functions."
  []
  (let [holder (get-snapshot-holder)]
    ;; A held lock may mean that another thread is still processing this thread's changes.
    (when (or (not (var-snapshots/current? @holder)) (.isLocked lock))
      (with-lock (process-differences! holder)))
    holder))

(defn- on-root-change
  "Runs under the var's monitor, which the holder of `lock` may be waiting for."
  [_ _ _ _]
  (when (and (not (.isHeldByCurrentThread lock)) (.tryLock lock))
    (try (synchronize!) (finally (.unlock lock)))))

(defn- create-revision-skipper
  "Returns a function that tells the snapshot in `holder` how many of `defined-names`, in the untracked
  `namespace`, have a new root. A `def` in a scratch namespace then causes no scan of the host's vars."
  [holder namespace defined-names]
  (let [revision (:revision @holder)
        hash-roots (fn [] (mapv #(some-> (session/find-bound-var namespace %) .getRawRoot System/identityHashCode) defined-names))
        initial-hashes (hash-roots)]
    #(let [change-count (count (filter false? (map = initial-hashes (hash-roots))))]
       (with-lock
         (when (= revision (:revision @holder))
           (vswap! holder update :revision + change-count))
         (@redefinition-listener)))))

(defn begin-form!
  "Attributes changes to `evaluation` until `end-form!` is called with the result. A redefinition of one
  of `defined-names` takes effect at once, and any other when the form ends."
  [^Evaluation evaluation form defined-names]
  (let [holder (synchronize!)
        watched-vars (when (and defined-names (not (var-snapshots/scratch-namespace? *ns*)))
                       (into [] (keep #(.findInternedVar ^Namespace *ns* %)) defined-names))
        skip-revisions! (when (and defined-names (not (var-snapshots/tracked? *ns*)))
                          (create-revision-skipper holder *ns* defined-names))
        running-form (RunningForm. (.-id evaluation) (.session (.getRequest evaluation)) *file* form holder watched-vars skip-revisions!)]
    (.add running-forms running-form)
    (run! #(add-watch % running-form on-root-change) watched-vars)
    running-form))

(defn end-form! [^RunningForm running-form]
  (try (run! #(remove-watch % running-form) (.-watched-vars running-form))
       (when-some [skip-revisions! (.-skip-revisions! running-form)] (skip-revisions!))
       (synchronize!)
       (finally (.remove running-forms running-form))))

(defn reload-baseline!
  "Calls `reload!` and returns its value. What it defines redirects callers as any redefinition does, but is
  not a change to revert, because it matches the files. Calls must not overlap."
  [reload!]
  (let [holder (with-lock (let [holder (synchronize!)] (vreset! reloading? true) holder))
        changed-vars (keep #(when-not (:multimethod %) (:var %)) (change-log/list-entries))
        ;; A file may define the same value that an eval assigned to the var, which leaves no difference.
        rebound-vars (atom #{})]
    (try (run! #(add-watch % ::reload (fn [_ target _ _] (swap! rebound-vars conj target))) changed-vars)
         (reload!)
         (finally
           (run! #(remove-watch % ::reload) changed-vars)
           (with-lock
             (try (process-differences! holder)
                  (doseq [entry (change-log/list-entries)
                          :when (or (change-log/superseded? entry)
                                    (and (not (:multimethod entry)) (@rebound-vars (:var entry)) (reloaded? entry)))]
                    (change-log/remove-entry! entry))
                  (finally (vreset! reloading? false))))))))

(defn patch-var! [target]
  (let [found (names/->var target)]
    (with-lock
      (synchronize!)
      (when-not (redirects/redirected? found)
        (let [original (some-> (change-log/find-entry {:var found}) :original (apply []))]
          (names/throw-request-error (symbol found) " cannot be patched: "
                                     (or (when (fn? original) (redirects/find-obstacle found original))
                                         (when (and (var-snapshots/scratch-namespace? (.ns ^Var found)) (not (var-snapshots/tracked? (.ns ^Var found))))
                                           "changes in a scratch namespace are not recorded. Evaluate the code that captured its old function again")
                                         "no eval has replaced a function in it. Redefine it first, with an eval in its namespace")
                                     ".")))
      (natives/query {:audit-redefinition [(or (some-> (Evaluation/getCurrent) .-id) 0) (str (symbol found))]})
      (redirects/patch! found))
    {:sym (symbol found) :kind :patched}))

(defn list-changes []
  (synchronize!)
  (mapv (fn [{:keys [multimethod dispatch kind id session at] target :var}]
          (cond-> {:sym (symbol target) :kind (if (and (not multimethod) (redirects/patched? target)) :patched kind)
                   :id id :session session :at at}
            multimethod (assoc :dispatch dispatch)))
        (change-log/list-entries)))

(defn- mark-files-stale!
  "Makes the next reload load the files from which an eval loaded the definitions of `entries`."
  [entries]
  (->> (remove #(or (:multimethod %) (identical? (:original-meta %) (meta (:var %)))) entries)
       list-source-paths
       (natives/query-index :set-pending)))

(defn- revert-entries!
  "Restores the entries that `select-entries` returns, newest first. Returns their symbols."
  [select-entries]
  (with-lock
    (let [holder (synchronize!)
          entries (doto (select-entries) mark-files-stale!)
          {restored true lost false} (group-by change-log/restore! (reverse entries))]
      (process-differences! holder)
      (when lost
        (names/throw-request-error "The original value of " (join-symbols lost) " has been garbage collected to free the heap,"
                                   " so it cannot be restored." (when restored (str " Reverted: " (join-symbols restored) "."))))
      (vec (distinct (map (comp symbol :var) (reverse restored)))))))

(defn revert-changes!
  ([] (revert-entries! change-log/list-entries))
  ([target]
   (let [given (names/->symbol target)
         select-named (fn [sym] (seq (filter #(= sym (symbol (:var %))) (change-log/list-entries))))]
     (revert-entries! #(or (select-named given)
                           (select-named (symbol (names/->var target)))
                           (names/throw-request-error "No eval has changed " given " in a host namespace. (__r/list-changes) lists the changes;"
                                                      " those in scratch namespaces are not recorded."))))))
