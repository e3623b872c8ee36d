//! The values in /metrics. compat/dashboard.py checks the format with Prometheus's parser.

use leasehold_testkit::wait_until;

use crate::web::Site;

#[test]
fn metrics_count_what_happened_in_seconds() {
    let dir = tempfile::tempdir().unwrap();
    let site = Site::start(dir.path(), "--http 0 --max-memory 64mb");
    let mut redis = site.redis();
    for line in ["a t 600000", "a other 600000", "b t 600000", "c t 600000", "brief t 100"] {
        redis.call(&format!("LOCK.ACQUIRE {line}"));
    }
    wait_until("the lock lapsed", || site.metric("lock_lapses_total", "") == Some(1.0));
    assert_eq!(site.metric("lock_hold_seconds_sum", ""), Some(0.1));
    assert_eq!(site.metric(r#"lock_hold_seconds_bucket{le="0.064"}"#, ""), Some(0.0));
    assert_eq!(site.metric(r#"lock_hold_seconds_bucket{le="0.256"}"#, ""), Some(1.0));
    let commits = site.metric("commit_seconds_count", "").unwrap();
    assert!(commits >= 4.0 && site.metric("commit_seconds_sum", "").unwrap() < 60.0);
    redis.call("LOCK.RELEASE a t");
    redis.call("LOCK.BREAK b");
    for (name, value) in [
        ("lock_grants_total", 4),
        ("lock_refusals_total", 1),
        ("lock_releases_total", 1),
        ("lock_breaks_total", 1),
        (r#"lock_hold_seconds_bucket{le="+Inf"}"#, 3),
        ("keys", 1),
        ("leader", 1),
        ("max_memory_bytes", 64 << 20),
    ] {
        assert_eq!(site.metric(name, ""), Some(value.into()), "{name}");
    }
}
