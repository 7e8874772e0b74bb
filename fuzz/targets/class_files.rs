//! Constant pools and bytecode, as `usages` reads them.

#![no_main]

#[path = "../../src/classfile/bytecode.rs"]
mod bytecode;
#[path = "../../src/classfile/pool.rs"]
mod pool;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let pool = pool::Pool::parse(bytes);
    assert!(pool.list_strings().chain(pool.list_classes()).all(|text| text.len() <= bytes.len()));
    for index in 0..64 {
        let _ = (pool.get_string(index), pool.get_member(index));
    }
    assert!(bytecode::decode_instructions(bytes).iter().all(|(offset, _)| *offset < bytes.len()));
});
