//! `flux killbot`.

#![forbid(unsafe_code)]

fn main() {}
