//! The CLIENT subcommands that control tracking.

use std::ops::Bound::{Included, Unbounded};

use super::prelude::*;
use crate::host::{Tracking, TrackingMode};

/// `CLIENT TRACKING ON | OFF [REDIRECT id] [PREFIX p ...] [BCAST] [OPTIN] [OPTOUT] [NOLOOP]`
pub(super) fn tracking(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let (mut tracking, mut prefixes) = (Tracking::default(), Vec::new());
    let (mut broadcast, mut opt_in, mut opt_out, mut rest) = (false, false, false, &args[3..]);
    while let Some(word) = rest.split_off_first() {
        match &*keyword(word) {
            b"REDIRECT" if tracking.redirect.is_some() && !rest.is_empty() => {
                return Err(Error::fixed(
                    "ERR A client can only redirect to a single other client",
                ));
            }
            b"REDIRECT" => {
                let id = integer(operand(&mut rest)?)? as u64;
                cx.host
                    .sessions
                    .with_id(id)
                    .ok_or(Error::fixed("ERR The client ID you want redirect to does not exist"))?;
                tracking.redirect = Some(id);
            }
            b"PREFIX" => prefixes.push(operand(&mut rest)?),
            b"BCAST" => broadcast = true,
            b"OPTIN" => opt_in = true,
            b"OPTOUT" => opt_out = true,
            b"NOLOOP" => tracking.ignores_own_writes = true,
            _ => return Err(Error::SYNTAX),
        }
    }
    if switch(args[2])? {
        let current = cx.host.sessions[cx.client].tracking.as_deref();
        if !broadcast && !prefixes.is_empty() {
            return Err(Error::fixed("ERR PREFIX option requires BCAST mode to be enabled"));
        }
        tracking.mode = choose_mode(current.map(|it| it.mode), broadcast, opt_in, opt_out)?;
        tracking.prefixes = current.map(|it| it.prefixes.clone()).unwrap_or_default();
        cx.keys.meter.charge(tracking.prefixes.len() as u64 * work::ELEMENT);
        if broadcast && prefixes.is_empty() {
            // The empty prefix covers all the others.
            tracking.prefixes = [Box::default()].into();
        }
        Error::check_names(tracking.prefixes.len() + prefixes.len())?;
        for prefix in prefixes {
            add_prefix(&mut tracking, prefix, current)?;
        }
        cx.host.start_tracking(cx.client, tracking);
    } else {
        cx.host.stop_tracking(cx.client);
    }
    cx.host.refresh_listeners(cx.keys);
    cx.out.ok();
    Ok(())
}

fn choose_mode(
    current: Option<TrackingMode>,
    broadcast: bool,
    opt_in: bool,
    opt_out: bool,
) -> Result<TrackingMode> {
    let cannot_switch = |what| {
        Err(Error::new(format!(
            "ERR You can't switch {what} before disabling tracking for this client, and then \
             re-enabling it with a different mode."
        )))
    };
    match (current, broadcast, opt_in, opt_out) {
        (Some(mode), ..) if (mode == TrackingMode::Broadcast) != broadcast => {
            cannot_switch("BCAST mode on/off")
        }
        (_, true, false, false) => Ok(TrackingMode::Broadcast),
        (_, true, ..) => Err(Error::fixed("ERR OPTIN and OPTOUT are not compatible with BCAST")),
        (_, _, true, true) => {
            Err(Error::fixed("ERR You can't specify both OPTIN mode and OPTOUT mode"))
        }
        (Some(TrackingMode::OptOut), _, true, _) | (Some(TrackingMode::OptIn), _, _, true) => {
            cannot_switch("OPTIN/OPTOUT mode")
        }
        (_, _, true, _) => Ok(TrackingMode::OptIn),
        (_, _, _, true) => Ok(TrackingMode::OptOut),
        _ => Ok(TrackingMode::Reads),
    }
}

fn add_prefix(tracking: &mut Tracking, prefix: &[u8], current: Option<&Tracking>) -> Result {
    let longer = tracking.prefixes.range::<[u8], _>((Included(prefix), Unbounded)).next();
    let longer = longer.map(|other| &**other).filter(|other| other.starts_with(prefix));
    if let Some(other) = tracking.prefix_of(prefix).or(longer) {
        let (a, relation, b) = match current.is_some_and(|current| current.prefixes.contains(other))
        {
            true => (prefix, "an existing", other),
            false => (other, "another provided", prefix),
        };
        let [a, b] = [a, b].map(String::from_utf8_lossy);
        return Err(Error::new(format!(
            "ERR Prefix '{a:.128}' overlaps with {relation} prefix '{b:.128}'. Prefixes for a single client must not overlap."
        )));
    }
    tracking.prefixes.insert(prefix.into());
    Ok(())
}

pub(super) fn caching(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    const NOT_TRACKING: &str = "ERR CLIENT CACHING can be called only when the client is in tracking \
        mode with OPTIN or OPTOUT mode enabled";
    let tracking = cx.session().tracking.as_mut().ok_or(Error::fixed(NOT_TRACKING))?;
    let (answer, mode, name) = match &*keyword(args[2]) {
        b"YES" => ("YES", TrackingMode::OptIn, "OPTIN"),
        b"NO" => ("NO", TrackingMode::OptOut, "OPTOUT"),
        _ => return Err(Error::SYNTAX),
    };
    if tracking.mode != mode {
        return Err(Error::new(format!(
            "ERR CLIENT CACHING {answer} is only valid when tracking is enabled in {name} mode."
        )));
    }
    tracking.is_exception = true;
    cx.out.ok();
    Ok(())
}

pub(super) fn getredir(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    cx.out.integer(cx.host.sessions[cx.client].redirection());
    Ok(())
}

pub(super) fn trackinginfo(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    let session = &cx.host.sessions[cx.client];
    let tracking = session.tracking.as_deref();
    let flags = tracking.map_or(vec!["off"], |tracking| {
        let is = |mode| tracking.mode == mode;
        let flags = [
            ("on", true),
            ("bcast", is(TrackingMode::Broadcast)),
            ("optin", is(TrackingMode::OptIn)),
            ("caching-yes", is(TrackingMode::OptIn) && tracking.is_exception),
            ("optout", is(TrackingMode::OptOut)),
            ("caching-no", is(TrackingMode::OptOut) && tracking.is_exception),
            ("noloop", tracking.ignores_own_writes),
            ("broken_redirect", tracking.is_redirect_broken),
        ];
        flags.into_iter().filter(|(_, set)| *set).map(|(flag, _)| flag).collect()
    });
    cx.out.map(3);
    cx.out.bulk("flags");
    cx.out.set(flags.len());
    flags.iter().for_each(|flag| cx.out.bulk(flag));
    cx.out.bulk("redirect");
    cx.out.integer(session.redirection());
    cx.out.bulk("prefixes");
    cx.out.bulks(&tracking.iter().flat_map(|tracking| &tracking.prefixes).collect::<Vec<_>>());
    Ok(())
}
