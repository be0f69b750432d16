//! The harness for black-box tests and benchmarks.
