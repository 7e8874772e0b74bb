(ns fusee.impl.image
  "Attaches a BufferedImage to a result as a PNG.

  The runtime may have no java.desktop module, so its classes are not imported. They appear only in
  function bodies, where the JVM resolves them on first execution."
  (:require [fusee.impl.natives :as natives])
  (:import (fusee.jvm.natives Library)
           (java.io ByteArrayOutputStream)
           (java.util Base64)))

(def ^:private max-side-pixels
  "At this size even random noise stays under the 5 MB that clients accept."
  960)

(defn image?
  "Returns true if `value` is a BufferedImage. Compares class names, so that AWT is not loaded."
  [value]
  (loop [^Class type (class value)]
    (cond (nil? type) false
          (= "java.awt.image.BufferedImage" (.getName type)) true
          :else (recur (.getSuperclass type)))))

(defn- downsample
  "Returns every `step`th pixel of `image`. Java 2D scaling would start an AWT toolkit in the host."
  [^java.awt.image.BufferedImage image step]
  (let [step (long step)
        width (max 1 (quot (.getWidth image) step))
        height (max 1 (quot (.getHeight image) step))
        sampled (java.awt.image.BufferedImage. width height java.awt.image.BufferedImage/TYPE_INT_ARGB)]
    (dotimes [y height]
      (dotimes [x width]
        (.setRGB sampled x y (.getRGB image (* x step) (* y step)))))
    sampled))

(defn- encode-png ^bytes [^java.awt.image.RenderedImage image]
  (let [buffer (ByteArrayOutputStream.)]
    (with-open [stream (javax.imageio.stream.MemoryCacheImageOutputStream. buffer)]
      (javax.imageio.ImageIO/write image "png" stream))
    (.toByteArray buffer)))

(defn attach-image!
  "Attaches `image` to the result of eval `id`."
  [id ^java.awt.image.BufferedImage image]
  (let [width (.getWidth image)
        height (.getHeight image)
        step (long (Math/ceil (/ (double (max width height)) (double max-side-pixels))))]
    (when (> step 1)
      (Library/addNote id (str "image — shown at 1/" step " of its " width "×" height " pixels")))
    (natives/query {:image [id (.encodeToString (Base64/getEncoder) (encode-png (downsample image step)))]})))
