#![no_main]

mod driver;

driver::target!(files);
