//! A key's history in plain words.

use super::{Event, History, State};
use crate::{plural, span};

impl Event {
    /// What changed, such as `overwritten, which removed its expiry`.
    pub fn change(&self) -> String {
        if self.is_past_deadline() {
            return "removed by a deadline that had already passed".into();
        }
        let what = match &*self.event {
            "renewed" if !self.had_ttl => "given an expiry",
            "persisted" => "made permanent",
            "joined" => "a holder joined",
            "left" => "a holder left",
            "dropped" => "a holder lapsed",
            other => other,
        };
        let terms = match (&*self.event, self.ttl) {
            ("lapsed" | "dropped" | "flushed" | "persisted" | "evicted", _) => String::new(),
            (_, Some(ttl)) if self.is_ending() => format!(" with {} left", span(ttl)),
            (_, None) if self.is_ending() => String::new(),
            (_, Some(ttl)) => format!(", expires in {}", span(ttl)),
            (_, None) if self.had_ttl => ", which removed its expiry".into(),
            (_, None) => ", no expiry".into(),
        };
        format!("{}{what}{terms}", if self.fill { "fill lease " } else { "" })
    }

    /// Such as `PEXPIRE in a script`. Empty for what the server did.
    pub fn means(&self) -> String {
        let command = self.command.as_deref().unwrap_or_default().to_uppercase();
        match self.via.as_deref() {
            None => command,
            Some("disconnect") => "disconnect".into(),
            Some("queue") => format!("{command} after queueing"),
            Some("guard") => format!("{command} under LOCK.GUARD"),
            Some(via) => format!("{command} in a {via}"),
        }
    }

    /// These commands remove a key in no other way.
    fn is_past_deadline(&self) -> bool {
        const SETTERS: [&str; 7] =
            ["expire", "pexpire", "expireat", "pexpireat", "getex", "set", "msetex"];
        matches!(&*self.event, "released" | "deleted")
            && !self.fill
            && self.command.as_deref().is_some_and(|command| SETTERS.contains(&command))
    }

    fn is_ending(&self) -> bool {
        ["released", "deleted", "broken", "lapsed", "evicted", "flushed", "left", "dropped"]
            .contains(&&*self.event)
    }

    /// Such as `a SET without an expiry from 10.0.0.7:5123, billing-worker`.
    fn agent(&self, qualifier: &str) -> String {
        let means = self.means();
        let article = if means.starts_with(['A', 'E', 'I', 'O', 'U']) { "an" } else { "a" };
        let client =
            self.client.as_ref().map_or("a client since forgotten".into(), ToString::to_string);
        format!("{article} {means}{qualifier} from {client}")
    }
}

impl History {
    /// Why the key is as it is now, in a sentence or two.
    pub fn explanation(&self) -> String {
        let events: Vec<_> = self.events.iter().filter(|event| !event.fill).collect();
        match &self.state {
            None => match self.events.last().filter(|last| last.fill && !last.is_ending()) {
                Some(lease) => format!(
                    "It does not exist yet. It is being filled, under a lease from {}, {}.",
                    lease.agent(""),
                    self.ago(lease.time)
                ),
                None => self.explain_absence(&events),
            },
            Some(state @ State { ttl: None, .. }) => self.explain_permanence(state, &events),
            Some(state @ State { ttl: Some(ttl), .. }) => {
                format!("{} It expires in {}.", self.explain_lease(state, &events), span(*ttl))
            }
        }
    }

    /// What may be missing from the events.
    pub fn caveats(&self) -> Vec<String> {
        let (locks, others) =
            (self.locks_since.map(|it| self.ago(it)), self.others_since.map(|it| self.ago(it)));
        let notes = [
            (self.omitted > 0)
                .then(|| format!("Not shown: {}.", plural(self.omitted, "earlier event"))),
            locks.map(|ago| format!("Lock events from before {ago} have aged out.")),
            others.map(|ago| {
                format!("Events of keys other than locks from before {ago} have aged out.")
            }),
            (self.restored && self.locks_since.is_none()).then(|| {
                format!(
                    "The server started, or became the leader, {}, and has no events from before then.",
                    self.ago(self.started)
                )
            }),
        ];
        notes.into_iter().flatten().collect()
    }

    fn explain_absence(&self, events: &[&Event]) -> String {
        let Some(last) = events.last() else {
            return "It does not exist, and no write to it is remembered. \
                    One whose deadline has already passed, such as EXAT 30, leaves no trace."
                .into();
        };
        let (ago, agent) = (self.ago(last.time), last.agent(""));
        match &*last.event {
            "lapsed" | "dropped" => {
                let grant = last.fence.and_then(|fence| self.grant_of(fence));
                let origin = grant.map(|it| format!(" It came from {}.", it.agent("")));
                format!("Gone since it expired {ago}.{}", origin.unwrap_or_default())
            }
            "evicted" => format!("Gone since it was evicted {ago}, when memory was full."),
            "flushed" if events.len() == 1 => {
                format!("It does not exist. If it ever did, it was gone after {agent}, {ago}.")
            }
            _ if last.is_past_deadline() => {
                format!("Gone since {agent}, {ago}, gave it a deadline that had already passed.")
            }
            _ if last.is_ending() => format!("Gone since {agent}, {ago}."),
            _ => "It does not exist, and how it went has aged out.".into(),
        }
    }

    fn explain_permanence(&self, state: &State, events: &[&Event]) -> String {
        let is_current = events.last().is_some_and(|last| last.fence == Some(state.fence));
        let since =
            events.iter().rfind(|it| it.ttl.is_some() || it.had_ttl || it.event == "created");
        let Some(since) = since.filter(|it| is_current && it.ttl.is_none() && !it.is_ending())
        else {
            return "Permanent, since before the events that are remembered.".into();
        };
        let ago = self.ago(since.time);
        match since.command.as_deref() {
            _ if !since.had_ttl => {
                format!(
                    "Permanent: it was created by {}, {ago}, and never given an expiry.",
                    since.agent("")
                )
            }
            Some("persist" | "getex") => format!("Permanent since {}, {ago}.", since.agent("")),
            _ => format!("Permanent since {}, {ago}.", since.agent(" without an expiry")),
        }
    }

    fn explain_lease(&self, state: &State, events: &[&Event]) -> String {
        if matches!(&*state.mode, "shared" | "semaphore") {
            let latest = events.iter().rfind(|it| it.event == "joined");
            let latest = latest
                .map(|it| format!(", last joined by {}, {}", it.agent(""), self.ago(it.time)));
            return format!("Held as a {} lock{}.", state.mode, latest.unwrap_or_default());
        }
        let grant = self.grant_of(state.fence);
        let is_lock = matches!(&*state.mode, "exclusive" | "once")
            || grant
                .is_some_and(|it| state.mode != "string" && it.via.as_deref() == Some("script"));
        let held = if is_lock { "Held" } else { "Stored" };
        let origin = match grant {
            None => format!("{held} since before the events that are remembered."),
            Some(it) => {
                let how = if it.event == "overwritten" { "it was overwritten by " } else { "" };
                format!("{held} since {how}{}, {}.", it.agent(""), self.ago(it.time))
            }
        };
        let is_renewal = |it: &&&Event| it.event == "renewed" && it.fence == Some(state.fence);
        match events.iter().rfind(is_renewal) {
            Some(it) => format!(
                "{origin} Its expiry was last set by {}, {}.",
                it.agent(""),
                self.ago(it.time)
            ),
            None => origin,
        }
    }

    fn ago(&self, time: u64) -> String {
        format!("{} ago", span(self.now.saturating_sub(time)))
    }
}
