;; Usage: compile.clj SOURCE_DIRECTORY OUTPUT_DIRECTORY
;; Compiles every namespace ahead of time. A reflection warning fails the build.
(require '[clojure.java.io :as io] '[clojure.main :as main] '[clojure.string :as string])

(defn internal?
  "Returns true if `path`, the name or the path of a namespace, is below a public namespace's level."
  [path]
  (some? (re-find #"fusee[./][^./]+[./]" path)))

(defn resolve-names-at-compile-time
  "Wraps the `ns` macro. Compiled code needs no refers, aliases or imports, which would take a sixth of the
  time of the first eval and load classes. A public namespace keeps them, because users evaluate in it."
  [expand-ns]
  (fn [form environment ns-symbol & references]
    (let [expansion (apply expand-ns form environment ns-symbol references)
          libs (for [reference references
                     :when (and (seq? reference) (= :require (first reference)))
                     [lib] (rest reference)]
                 lib)
          libs (remove #{ns-symbol} (cons 'fusee.impl.autoload libs))]
      (run! require libs)
      (binding [*compile-files* false] (eval expansion))
      `(do ~@(for [lib libs] `(require '~lib))
           ~(if (internal? (name ns-symbol)) `(in-ns '~ns-symbol) expansion)))))

(defn has-primitive-signature? [function]
  (some #(string/starts-with? (.getName ^Class %) "clojure.lang.IFn$") (supers (class function))))

(defn load-function-on-demand
  "Wraps `defn`, so that the function's class is compiled now and loaded at its first call. Each loaded class
  takes about 3 KB of the host's memory. A stub cannot replace a closure, or take primitive arguments."
  [expand-defn]
  (fn [form environment & arguments]
    (let [[_ var-symbol :as definition] (apply expand-defn form environment arguments)
          function (when-not (or (seq environment) (= 'fusee.impl.autoload (ns-name *ns*)))
                     @(eval definition))]
      (if (or (nil? function) (has-primitive-signature? function))
        definition
        `(do ~(when-not (internal? (str *ns*)) `(def ~var-symbol))
             (fusee.impl.autoload/install-function-stub! ~(name var-symbol) ~(.getName (class function))))))))

(defn elide-internal-metadata
  "Wraps `load`. The code that builds each var's metadata would stay in the host's memory."
  [load-path]
  (fn [path]
    (binding [*compiler-options* {:elide-meta (when (internal? path) [:doc :file :line :column])}]
      (load-path path))))

(defn resolve-classes-in-own-loader
  "Rewrites the class `file` to call Class/forName. RT/classForName asks the calling thread's context
  loader, which on a thread of the host's cannot see Fusee's classes."
  [^java.io.File file]
  (let [writer (clojure.asm.ClassWriter. 0)
        rewrite-calls (fn [^clojure.asm.MethodVisitor target]
                        (proxy [clojure.asm.MethodVisitor] [clojure.asm.Opcodes/ASM6 target]
                          (visitMethodInsn [opcode owner method descriptor interface?]
                            (if (= [owner method descriptor] ["clojure/lang/RT" "classForName" "(Ljava/lang/String;)Ljava/lang/Class;"])
                              (.visitMethodInsn target opcode "java/lang/Class" "forName" descriptor false)
                              (.visitMethodInsn target opcode owner method descriptor interface?)))))
        content (java.nio.file.Files/readAllBytes (.toPath file))]
    (when (string/includes? (String. content "ISO-8859-1") "classForName")
      (.accept (clojure.asm.ClassReader. content)
               (proxy [clojure.asm.ClassVisitor] [clojure.asm.Opcodes/ASM6 writer]
                 (visitMethod [access method descriptor signature exceptions]
                   (rewrite-calls (.visitMethod writer access method descriptor signature exceptions))))
               0)
      (io/copy (.toByteArray writer) file))))

(alter-var-root #'ns resolve-names-at-compile-time)
(alter-var-root #'defn load-function-on-demand)
(alter-var-root #'load elide-internal-metadata)

(let [[source-directory output-directory] *command-line-args*
      namespaces (for [file (sort (file-seq (io/file source-directory)))
                       :let [[_ path] (re-matches #"/(.*)\.clj" (subs (str file) (count source-directory)))]
                       :when path]
                   (symbol (string/escape path {\/ \. \_ \-})))
      warnings (java.io.StringWriter.)]
  (try
    (binding [*compile-files* true, *compile-path* output-directory, *warn-on-reflection* true, *err* warnings]
      (run! require namespaces))
    (run! resolve-classes-in-own-loader
          (filter #(re-find #"/fusee/(?!jvm/).*\.class$" (subs (str %) (count output-directory))) (file-seq (io/file output-directory))))
    (catch Throwable error
      (.print System/err (main/err->msg error))
      (System/exit 1)))
  (.print System/err (str warnings))
  (System/exit (if (string/includes? (str warnings) "Reflection warning") 1 0)))
