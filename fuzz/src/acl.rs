//! Rules are refused, or `ACL LIST` gives a file that makes a user with the same rights.

use leasehold_engine::{Settings, Users};
use leasehold_resp::encode_request;

use super::{lines, node};

const PROBES: &str = "GET a,SET a 1,GET b,SET b 1,SELECT 0,SELECT 1,CONFIG GET a,CLIENT ID,\
    FLUSHALL,PUBLISH a 1,PSUBSCRIBE a*,LOCK.BREAK a";

pub fn seeds() -> Vec<Vec<u8>> {
    lines(
        "on >secret <secret ~a* %R~b %W~b &a* +@all -@dangerous +config|get -debug
         off nopass allkeys allchannels nocommands +select|0 +@read -get -@stream
         reset resetpass (~a +set) (%RW~* resetkeys resetchannels &* allcommands) clearselectors
         %R~* ~a %W~* +client -client|id ~\u{a0}b sanitize-payload
         #8c6976e5b5410415bde908bd4dee15dfb167a9c873fc4bb8a81f6f2ab448a918 (+get ~b)",
    )
}

pub fn check(input: &[u8]) {
    let Ok(rules) = str::from_utf8(input) else { return };
    let from_file = Users::new(Some("admin"), Some(&format!("user u {rules}")));
    let words: Vec<_> = ["ACL", "SETUSER", "u"].into_iter().chain(rules.split(' ')).collect();
    let Some((line, rights)) = describe(Users::new(Some("admin"), None).unwrap(), &words) else {
        return;
    };
    if !rules.contains(|it: char| it.is_ascii_control()) {
        assert_eq!(describe(from_file.unwrap(), &words[..3]), Some((line.clone(), rights.clone())));
    }
    // As in Redis, a selector ends at the first rule that ends in a parenthesis.
    if line.split(' ').filter(|it| it.ends_with(')')).count() == line.matches(" (").count() {
        let listed = Users::new(Some("admin"), Some(&line)).unwrap();
        assert_eq!(describe(listed, &words[..3]), Some((line, rights)));
    }
}

/// The user's line and what it may do, unless `change` is refused.
fn describe(users: Users, change: &[&str]) -> Option<(String, Vec<String>)> {
    node::drive(node::empty(Settings { users, ..node::settings() }), |rig, client| {
        rig.ask(client, "AUTH admin");
        rig.feed(client, &encode_request(change));
        rig.settle();
        (rig.replies(client) == ["OK"]).then(|| {
            let list = rig.ask(client, "ACL LIST");
            let line = &list[list.find("user u ").unwrap()..list.len() - "\"]".len()];
            let try_out = |probe| rig.ask(client, &format!("ACL DRYRUN u {probe}"));
            (line.into(), PROBES.split(',').map(try_out).collect())
        })
    })
}
