(ns fusee.prep
  "The step that `clojure -X:deps prep` runs when Fusee is a git dependency.")

(defn library
  "Builds the native library with Cargo, into the directory that deps.edn puts on the classpath."
  [_]
  (let [^java.util.List command ["scripts/jar" "--library-only"]
        status (-> (ProcessBuilder. command) .inheritIO .start .waitFor)]
    (when-not (zero? status)
      (throw (ex-info "Fusee's library did not build: it needs Rust and JDK 17 or later"
                      {:status status})))))
