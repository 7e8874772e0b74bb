(ns fusee.toolkit.console
  "The host's own recent output and tapped values."
  (:require [clojure.string :as str]
            [fusee.impl.output :as output])
  (:import (fusee.jvm.output Console)))

(defn get-console []
  (let [text (Console/getOutput)
        lines (if (empty? text) [] (str/split-lines text))
        taps (Console/getTaps :fusee/collected)]
    (when (pos? (.droppedCount taps))
      (output/print-remark (.droppedCount taps) " earlier taps dropped"))
    ^:fusee/inspection {:out lines :taps (vec (.values taps))}))
