//! Seeded simulations of the real engine, gate and log, on a fake disk and a fake clock.
//! `LEASEHOLD_TEST_SEEDS=10000` runs them for longer.

mod fuzz_seeds;
mod leases;
mod power_cuts;
mod process;

fn seeds() -> u64 {
    std::env::var("LEASEHOLD_TEST_SEEDS").map_or(100, |seeds| seeds.parse().unwrap())
}
