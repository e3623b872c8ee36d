#![no_main]

mod driver;

driver::target!(peer);
