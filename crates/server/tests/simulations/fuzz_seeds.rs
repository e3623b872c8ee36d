//! Each fuzz target passes on the inputs that it starts from.

#[path = "../../../../fuzz/src/lib.rs"]
mod fuzz;

macro_rules! on_their_seeds {
    ($($target:ident)*) => {$(
        #[test]
        fn $target() {
            fuzz::$target::seeds().iter().for_each(|seed| fuzz::$target::check(seed));
        }
    )*};
}

on_their_seeds!(acl backup codecs commands files journal peer records reply request script);
