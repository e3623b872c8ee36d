//! Holding a lock across the steps of a script, and what the commands say of their arguments.

use std::fs::File;

use crate::job::Site;
use crate::support::BINARY;

#[test]
fn a_token_carries_a_lock_from_step_to_step() {
    let site = Site::start();
    let (_, output, _) = site.leasehold("acquire --fence --ttl 1h30m key");
    let (token, fence) = output.trim_end().split_once(' ').unwrap();
    assert_eq!(site.call(&format!("LOCK.FENCE key {token}")), fence);
    let minutes_left = || site.call("PTTL key").parse::<u64>().unwrap().div_ceil(60_000);
    assert_eq!(minutes_left(), 90);
    for (line, status) in [
        ("acquire key", 75),
        ("renew key stranger", 74),
        ("release key stranger", 74),
        (&format!("renew --ttl 0s key {token}"), 2),
        (&format!("renew --ttl 5m key {token}"), 0),
    ] {
        assert_eq!(site.leasehold(line).0, status, "{line}");
    }
    assert_eq!(minutes_left(), 5);
    assert_eq!([(); 2].map(|()| site.leasehold(&format!("release key {token}")).0), [0, 74]);
}

#[test]
fn a_lock_whose_token_cannot_be_printed_is_given_back() {
    let site = Site::start();
    let full = File::create("/dev/full").unwrap();
    let output = site.command(BINARY, "acquire key").stdout(full).output().unwrap();
    assert_eq!((output.status.code(), &*site.call("EXISTS key")), (Some(71), "0"));
}

#[test]
fn bad_arguments_are_explained() {
    let site = Site::start();
    for (line, explanation) in [
        ("run --ttl 30 key -- true", "Is it 30s or 30ms?"),
        ("run --ttl 1m30 key -- true", "Is it 1m30s?"),
        ("run --ttl 1h30 key -- true", "Is it 1h30m?"),
        ("run --wait 5M key -- true", "with its unit"),
        ("run --ttl 1ms key -- true", "the ttl must be from 10ms"),
        ("run --shared --limit 2 key -- true", "cannot be used with"),
        ("run --url localhost key -- true", "bad server URL"),
        ("run key", "<COMMAND>"),
    ] {
        let (status, _, errors) = site.leasehold(line);
        assert!(status == 2 && errors.contains(explanation), "{line}: {errors}");
    }
}

#[test]
fn each_command_has_an_example_and_completions() {
    let site = Site::start();
    let completions = site.leasehold("completions fish").1;
    for name in ["run", "acquire", "renew", "release"] {
        let help = site.leasehold(&format!("{name} --help")).1;
        assert!(help.split_once("Example:").unwrap().1.contains(&format!("leasehold {name} ")));
        assert!(completions.contains(&format!("-a \"{name}\"")), "{name}");
    }
}
