//! Redis's names for what Leasehold does not have. Rules may mention them, so that an ACL file
//! written for Redis loads, while a misspelled `-flushal` is still an error.

pub(super) const CATEGORIES: &str = "array bitmap geo hyperloglog stream";

pub(super) const COMMANDS: &str = "\
    asking bgrewriteaof bgsave bitcount bitfield bitfield_ro bitop bitpos debug dump \
    failover fcall fcall_ro function geoadd geodist geohash geopos georadius georadius_ro \
    georadiusbymember georadiusbymember_ro geosearch geosearchstore getbit hexpire hexpireat \
    hexpiretime hgetex hotkeys hpersist hpexpire hpexpireat hpexpiretime hpttl hsetex httl lastsave \
    latency lcs lolwut memory migrate module object pfadd pfcount pfdebug pfmerge pfselftest psync \
    replconf replicaof restore restore-asking save setbit slaveof sort \
    sort_ro swapdb sync xack xackdel xadd xautoclaim xclaim xdel xdelex xgroup xinfo xlen xpending \
    xrange xread xreadgroup xrevrange xsetid xtrim \
    arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems arlen armget armset \
    arnext arop arring arscan arseek arset trimslots vadd vcard vdim vemb vgetattr vinfo vismember \
    vlinks vrandmember vrange vrem vsetattr vsim xcfgset xidmprecord xnack \
    acl|load acl|log acl|save client|pause client|unpause cluster sentinel config|resetstat config|rewrite script|debug";

pub(super) fn lists(names: &str, name: &str) -> bool {
    let parent = name.split('|').next();
    names.split_whitespace().any(|known| known == name || Some(known) == parent)
}
