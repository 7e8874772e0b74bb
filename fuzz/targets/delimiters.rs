#![no_main]

#[path = "../../src/clojure/delimiters.rs"]
mod delimiters;

libfuzzer_sys::fuzz_target!(|code: &str| {
    if let Err(imbalance) = delimiters::scan(code) {
        assert!(imbalance.to_string().len() < 500);
    }
});
