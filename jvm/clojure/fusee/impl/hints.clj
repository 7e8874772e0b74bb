(ns fusee.impl.hints
  "Messages that name the next step when an eval probably did not do what its author intended."
  (:require [clojure.string :as string]
            [fusee.impl.session :as session])
  (:import (clojure.lang Namespace RT Var)
           (fusee.jvm.natives Library)
           (fusee.jvm.support RequestException)))

(defn- find-resource [path]
  (RT/getResource (RT/baseLoader) path))

(defn missing-namespace-error
  "Returns the exception for an eval in `namespace-name`, which does not exist. `explicit?` is true if
  the call passed that name, and false if it is the session's current namespace."
  [namespace-name explicit? scratch-name]
  (let [path (-> namespace-name (string/replace \- \_) (string/replace \. \/))
        suggestions (Library/suggest namespace-name (remove #(string/starts-with? % "fusee.") (map str (all-ns))))]
    (RequestException. (cond
                (not explicit?)
                (str "Nothing ran: this session's namespace, " namespace-name ", has been removed. Pass ns \""
                     scratch-name "\" to go back to scratch, or name another.")

                (some #(find-resource (str path %)) [".clj" ".cljc" "__init.class"])
                (str "Nothing ran: the namespace " namespace-name " is not loaded. Evaluate (require '"
                     namespace-name ") first, without ns.")

                :else (str "Nothing ran: there is no namespace " namespace-name "."
                           (when (seq suggestions) (str " Did you mean " (string/join ", " suggestions) "?")))))))

(defn history-var-error
  "Returns the exception for a form that reads `sym`, a REPL history var such as *1, which is unbound here."
  [sym]
  (RequestException. (str sym " is not kept. Every eval has an id: @(__r/res id) is its value, and (__r/failure id) "
                 "its failure. (__r/evals) lists them.")))

(defn- project-var? [^Var candidate]
  (and (not (.startsWith (str (.-ns candidate)) "clojure."))
       (when-some [file (:file (meta candidate))]
         (not= "jar" (some-> ^java.net.URL (find-resource file) .getProtocol)))))

(defn describe-shadowed-var
  "Returns a footer line if `sym`, just defined in scratch, is also the name of a project var, else nil."
  [sym]
  (when-some [^Var shadowed (some (fn [^Namespace namespace]
                                    (when-not (.startsWith (name (.getName namespace)) "fusee.")
                                      (when-some [candidate (.findInternedVar namespace sym)]
                                        (when (project-var? candidate) candidate))))
                                  (all-ns))]
    (str "note — " sym " was defined in scratch; the project's " (symbol shadowed) " is unchanged · pass ns \""
         (.-ns shadowed) "\" to redefine that")))

(defn- describe-scratch-definition [sym own-scratch-name]
  (some (fn [[scratch-name state]]
          (when (session/find-bound-var (find-ns (symbol scratch-name)) sym)
            (if (= scratch-name own-scratch-name)
              (str sym " is defined in this session's scratch: " scratch-name "/" sym)
              (str sym " is defined in session " (:session @state) ". Pass that session to continue there, or use "
                   scratch-name "/" sym))))
        session/states))

(defn- describe-fusee-function [sym]
  (cond (contains? (ns-publics 'fusee.api) sym) (str "Fusee has __r/" sym ".")
        (contains? (ns-publics 'fusee.task) sym)
        (str "The task operation is q/" sym " in scratch, and fusee.task/" sym " anywhere.")))

(defn- suggest-toolkit-function [text]
  (let [known-names (set (map str (keys (ns-publics 'fusee.api))))
        suggestions (or (some-> (known-names (str text "!")) vector) (seq (Library/suggest text (seq known-names))))]
    (str (when suggestions (str "Did you mean " (string/join ", " (map #(str "__r/" %) suggestions)) "? "))
         "(__r/manual) lists the toolkit.")))

(defn describe-unresolved-symbol
  "If `thrown` reports an unresolved name that a scratch namespace or Fusee defines, returns a sentence
  that says where, else nil."
  [thrown own-scratch-name]
  (when (instance? clojure.lang.Compiler$CompilerException thrown)
    (let [cause (ex-cause thrown)
          message (when (identical? RuntimeException (class cause)) (ex-message cause))]
      (if-some [[_ text] (some->> message (re-find #"Unable to resolve (?:symbol|var): (\S+)"))]
        (or (describe-scratch-definition (symbol text) own-scratch-name) (describe-fusee-function (symbol text)))
        (if (= message "No such namespace: q")
          (str "q is an alias only in scratch. Write fusee.task/…, or go back with ns \"" own-scratch-name "\".")
          (some->> message (re-find #"^No such var: __r/(\S+)") second suggest-toolkit-function))))))
