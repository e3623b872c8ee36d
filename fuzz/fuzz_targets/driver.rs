//! Joins libFuzzer to the module that has this target's name.

macro_rules! target {
    ($name:ident) => {
        use leasehold_fuzz::$name::{check, seeds};

        libfuzzer_sys::fuzz_target!(init: driver::plant(seeds()), |input: &[u8]| check(input));
    };
}
pub(crate) use target;

/// libFuzzer reads the corpus after this has run.
pub fn plant(seeds: Vec<Vec<u8>>) {
    let corpus = concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/", env!("CARGO_BIN_NAME"));
    std::fs::create_dir_all(corpus).unwrap();
    for (number, seed) in seeds.iter().enumerate() {
        std::fs::write(format!("{corpus}/seed-{number}"), seed).unwrap();
    }
}
