//! BACKUP, which `leasehold backup` calls. The client asks for each step, so it sets the pace.

use super::prelude::*;

pub(super) fn begin(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    if !cx.session().user.may_read_all() {
        return Err(Error::fixed("NOPERM a backup needs permission to read every key"));
    }
    if cx.keys.backup_owner().is_some_and(|owner| owner != cx.client) {
        return Err(Error::fixed("ERR another backup is under way"));
    }
    cx.keys.end_backup();
    cx.keys.begin_backup(cx.client, cx.host.settings.max_client_memory / 4);
    cx.out.ok();
    Ok(())
}

/// Replies with two runs of effects, and at the end with the fence and the clocks.
pub(super) fn next(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    if cx.keys.backup_owner() != Some(cx.client) {
        return Err(Error::fixed(
            "ERR this connection has no backup. One is given up if it falls a quarter of \
             max-client-memory behind the writes",
        ));
    }
    let (step, now) = (cx.keys.step_backup(), cx.keys.now);
    cx.out.array(3);
    cx.out.bulk(step.keys);
    cx.out.bulk(step.log);
    if step.is_last {
        cx.out.array(3);
        cx.out.integer(cx.keys.last_fence.0 as i64);
        cx.out.integer(now.server.0 as i64);
        cx.out.integer(now.wall_offset);
    } else {
        cx.out.null();
    }
    Ok(())
}
