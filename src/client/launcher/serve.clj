;; The main program of `fusee serve`, which appends the arguments and the closing parenthesis.
((fn [script ^String library core options]
   (.delete (java.io.File. ^String script))
   (try
     (System/load library)
     (load-file core)
     ((resolve 'fusee.core/init!) options)
     (catch Throwable error
       (.println System/err (str "fusee: " (or (ex-message error) error)))
       (System/exit 1)))
   @(promise))
 *file*
