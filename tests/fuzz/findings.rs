//! What the fuzzer has found.
