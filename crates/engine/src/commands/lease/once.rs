//! Run-once keys. The key is the runner's lease, and then the result.

use sha2::{Digest as _, Sha256};

use super::{Claim, Options, busy, millis, outcome, token, wrong_kind};
use crate::commands::prelude::*;
use crate::keyspace::{Annex, Digest};

#[rustfmt::skip]
pub(in crate::commands) static FAMILY: Family = Family { group: "once", category: Some("once"), title: "Run once", commands: &[
    command("once.begin", -4, begin).flags(&[WRITE, GROWS, FAST, Flags::BLOCKING]).key(Access::READ_UPDATE)
        .summary("Tells the first caller to run a request, and gives the others its result."),
    command("once.finish", 5, finish).flags(&[WRITE, GROWS, FAST]).key(Access::OVERWRITE).stores(Stores::String(2))
        .summary("Stores the result, if the token holds the lease."),
]};

const KIND: &str = "run-once request";

fn digest(text: &[u8]) -> Digest {
    Sha256::digest(text).into()
}

/// `ONCE.BEGIN key token lease [FINGERPRINT text] [WAIT ms]`
fn begin(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let claim = Claim::new(cx, cx.db, args, 1..2, "lease")?;
    let options = Options::parse(&args[4..], &["FINGERPRINT", "WAIT"])?;
    let (ours, since, is_next) =
        (&digest(options.fingerprint), cx.keys.now.server, claim.is_next(cx, args[1]));
    let mut slot = cx.keys.find(cx.db, args[1]);
    let fence = match slot.get().map(|entry| entry.annex()) {
        Some(Annex::Running { fingerprint, .. } | Annex::Done { fingerprint, .. })
            if fingerprint != ours =>
        {
            return Err(Error::fixed(
                "MISMATCH the key belongs to a request with another fingerprint",
            ));
        }
        Some(Annex::Done { .. }) => {
            outcome(cx.out, "done");
            cx.out.bulk_or_null(slot.string()?);
            return Ok(());
        }
        Some(Annex::Running { .. })
            if let Some(fence) = slot.holder(claim.token).map(|holder| holder.fence) =>
        {
            slot.renew(claim.token, claim.deadline);
            fence
        }
        None if is_next => slot.put_annexed(
            claim.token,
            Annex::Running { since, fingerprint: ours },
            claim.deadline,
            None,
        )?,
        None | Some(Annex::Running { .. }) => return claim.wait(cx, args[1], &options, busy),
        Some(_) => return Err(wrong_kind(&slot, KIND)),
    };
    claim.answer_copies(cx, args[1]);
    outcome(cx.out, "run");
    cx.out.integer(fence.0 as i64);
    Ok(())
}

/// `ONCE.FINISH key token result keep`
fn finish(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let (token, deadline) =
        (token(args[2])?, cx.keys.now.server.after(millis(args[4], 1, "keep")?));
    // The work has been done, so its result may draw on the memory reserve.
    cx.keys.memory.begin_compound();
    let (ours, mut slot) = (&digest(token), cx.keys.find(cx.db, args[1]));
    let finished = match slot.get().map(|entry| entry.annex()) {
        Some(Annex::Running { fingerprint: &fingerprint, .. }) if slot.holder(token).is_some() => {
            slot.put_annexed(
                args[3],
                Annex::Done { fingerprint: &fingerprint, token: ours },
                deadline,
                None,
            )?;
            true
        }
        Some(Annex::Done { token: finisher, .. }) => finisher == ours,
        None | Some(Annex::Running { .. }) => false,
        Some(_) => return Err(wrong_kind(&slot, KIND)),
    };
    cx.out.integer(finished);
    Ok(())
}
