//! The rules, as they apply to one key.
//!
//! MONITOR shows no replies, so a shadow of the key works out who won. It cannot know what came
//! before the watch began: it takes the first bid for the winner, and is certain from the first
//! release on.

use std::sync::Arc;

use super::action::{Action, Expiry};
use super::evidence::{Evidence, is_random, is_word};
use super::lease::{Formers, Lease};
use crate::{Problem, Text, pattern};

/// Stands for a key or a token, so that neither is kept.
pub(super) type Digest = u64;
pub(super) type Address = Arc<str>;

/// How long after a bid its EXPIRE may still be on the way.
const SECOND_STEP_MILLIS: i64 = 2000;
/// The refusals of one key in one second that make a storm.
const STORM: u64 = 500;

/// What is known of the command's surroundings.
pub(super) struct Scene<'a> {
    pub at: i64,
    pub client: &'a Address,
    pub digest: &'a dyn Fn(&[u8]) -> Digest,
    /// A script or a watched transaction has looked at the key, so what it does is conditional.
    pub is_conditional: bool,
    /// The condition may be a comparison of tokens.
    pub is_checked: bool,
    /// A script was given the holder's token.
    pub has_token: bool,
    /// The client's last action was a look at this key, and this tells if it saw the value.
    pub follows_look: Option<bool>,
    /// Some client has just found the key missing.
    pub follows_miss: bool,
    /// The client's last action was a bid for this key.
    pub follows_bid: Option<PastBid>,
}

impl Scene<'_> {
    /// Whether a plain write now would rest on a look that may be out of date.
    pub fn is_careless_take(&self) -> bool {
        self.follows_look.is_some() && self.follows_miss && !self.is_conditional
    }

    /// What is wrong with an act that checks no token itself.
    fn fault(&self, unchecked: Problem) -> Problem {
        if self.follows_look == Some(true) { Problem::SeparateCheck } else { unchecked }
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct PastBid {
    pub is_won: bool,
    /// It is in the same script or transaction.
    pub is_atomic: bool,
}

/// What one action showed.
#[derive(Default)]
pub(super) struct Verdict {
    pub problems: Vec<(Problem, u64)>,
    pub is_won: Option<bool>,
    /// The token of a lease that was released, if it is one that different holders might share.
    pub suspect_token: Option<Digest>,
}

impl Verdict {
    fn add(&mut self, problem: impl Into<Option<Problem>>) {
        self.problems.extend(problem.into().map(|problem| (problem, 1)));
    }
}

pub(super) struct Shadow {
    pub pattern: Text,
    pub evidence: Evidence,
    was_released: bool,
    /// Grants from a queue are not shown, so its leases cannot be timed.
    has_queue: bool,
    lease: Option<Lease>,
    formers: Formers,
    last_loser: Option<Address>,
    /// The client that looked for the key and then wrote it without NX.
    careless_taker: Option<Address>,
    /// The start of the current second, and the refusals in it.
    refusals: (i64, u64),
}

impl Shadow {
    pub fn new(key: &[u8]) -> Self {
        Self {
            pattern: pattern::of(key),
            evidence: Evidence::new(key),
            was_released: false,
            has_queue: false,
            lease: None,
            formers: Formers::default(),
            last_loser: None,
            careless_taker: None,
            refusals: (0, 0),
        }
    }

    /// The holder's token.
    pub fn token(&self, now: i64) -> Option<Digest> {
        self.lease.as_ref().filter(|it| it.deadline.is_none_or(|end| end >= now)).map(|it| it.token)
    }

    /// The holder, if it has had time to set an expiry and has set none.
    pub fn stuck_holder(&self, now: i64) -> Option<&Address> {
        let lease = self.lease.as_ref().filter(|_| self.evidence.vote() > 0)?;
        (!lease.had_expiry && now - lease.since > SECOND_STEP_MILLIS).then_some(&lease.client)
    }

    pub fn apply(&mut self, action: Action<'_>, scene: &Scene<'_>) -> Verdict {
        let mut verdict = Verdict::default();
        self.lapse(scene.at);
        let is_holders_act = matches!(action, Action::Delete | Action::Expire { .. });
        self.evidence.is_declared |=
            is_holders_act && scene.is_checked && scene.has_token && scene.follows_bid.is_none();
        match action {
            Action::Bid { token, expiry, may_queue, is_native } => {
                self.has_queue |= may_queue && (self.lease.is_some() || !self.was_released);
                self.evidence.is_declared |= is_native;
                self.evidence.note_bid(token, scene.follows_miss);
                self.bid(token, expiry, scene, &mut verdict);
            }
            Action::Write { value, expiry, keeps_ttl } => {
                self.write(value, expiry, keeps_ttl, scene, &mut verdict)
            }
            Action::Expire { expiry, only_if_none } => {
                self.expire(expiry, only_if_none, scene, &mut verdict)
            }
            Action::Persist => self.strip(&mut verdict),
            Action::Delete | Action::Consume => {
                self.evidence.looks_like_data |= matches!(action, Action::Consume);
                // A flag that shuts a user out is set the same way, but its setter leaves it.
                if self.careless_taker.take().is_some_and(|it| it == *scene.client) {
                    verdict.add(Problem::CheckThenSet);
                    verdict
                        .add((!scene.is_checked).then(|| scene.fault(Problem::UncheckedRelease)));
                } else if !scene.is_checked {
                    self.act_unchecked(Problem::UncheckedRelease, scene, &mut verdict);
                }
                self.release(scene, &mut verdict);
            }
            Action::Checked { token, expiry } => {
                let token = (scene.digest)(token);
                self.evidence.is_declared = true;
                verdict.add(self.formers.take(|former| former.token == Some(token)));
                match (self.lease.as_mut().filter(|lease| lease.token == token), expiry) {
                    (Some(lease), Some(expiry)) => verdict.add(lease.expire(expiry, scene.at)),
                    (Some(_), None) => self.release(scene, &mut verdict),
                    (None, _) => {}
                }
            }
            Action::Read | Action::Probe => {
                self.look(matches!(action, Action::Read), scene, &mut verdict)
            }
            Action::Compute => self.evidence.is_counter = true,
            Action::Forget => (self.lease, self.formers, self.was_released) = Default::default(),
        }
        verdict
    }

    /// A script names this key. Its arguments may have a holder's token.
    pub fn meet_script(&mut self, arguments: &[Digest], at: i64) -> Verdict {
        let mut verdict = Verdict::default();
        self.lapse(at);
        verdict.add(self.formers.take(|it| it.token.is_some_and(|it| arguments.contains(&it))));
        if self.lease.as_ref().is_some_and(|lease| !arguments.contains(&lease.token)) {
            self.refuse(at, &mut verdict);
        }
        verdict
    }

    /// A script has found the key free, or its own, and writes a token to it.
    pub fn grant(&mut self, token: &[u8], expiry: Option<Expiry>, scene: &Scene<'_>) -> Verdict {
        // One that replaces a live value with another is keeping a record.
        self.evidence.looks_like_data |= self.token(scene.at).is_some() && !scene.has_token;
        self.lease = None;
        self.apply(Action::Bid { token, expiry, may_queue: false, is_native: false }, scene)
    }

    fn lapse(&mut self, now: i64) {
        let lapsed = self.lease.take_if(|lease| lease.deadline.is_some_and(|end| end < now));
        if let Some(lease) = lapsed.filter(|lease| !self.has_queue && !lease.is_stillborn) {
            self.formers.add(lease, self.evidence.is_unread());
        }
    }

    fn look(&mut self, sees_value: bool, scene: &Scene<'_>, verdict: &mut Verdict) {
        let is_holder = self.is_held_by(scene.client);
        if sees_value && self.lease.is_some() && !scene.has_token {
            self.evidence.note_read();
        }
        if scene.is_conditional || is_holder {
            return;
        }
        // The holder that checks first finds that it is too late, and so sends no release.
        if sees_value && self.evidence.is_conclusive() {
            verdict.add(self.formers.take(|it| it.would_check && it.is_on(scene.client)));
        }
        if self.lease.is_some() && scene.follows_look.is_some() {
            self.refuse(scene.at, verdict);
        }
    }

    fn bid(
        &mut self,
        token: &[u8],
        expiry: Option<Expiry>,
        scene: &Scene<'_>,
        verdict: &mut Verdict,
    ) {
        let digest = (scene.digest)(token);
        verdict.is_won = Some(self.lease.is_none());
        self.formers.note_bid(digest, scene.client, self.lease.is_none());
        if let Some(lease) = &mut self.lease {
            let is_same = lease.token == digest;
            let is_rival = lease.client != *scene.client;
            lease.is_token_suspect |= is_rival && lease.is_certain && !scene.is_conditional;
            lease.is_token_suspect &= is_same;
            // If the holder asks again, it may have lost the first time, or be renewing.
            if let Some(expiry) = expiry.filter(|_| is_same && !lease.is_token_suspect) {
                lease.expire(expiry, scene.at);
            }
            let is_again =
                self.last_loser.replace(Arc::clone(scene.client)).as_ref() == Some(scene.client);
            self.evidence.note_refusal(is_rival, is_again && !is_same && is_random(token));
            // A script's refusals are counted as it starts.
            if !scene.is_conditional {
                self.refuse(scene.at, verdict);
            }
            return;
        }
        self.evidence.note_grant();
        let lease = self.lease.insert(Lease {
            token: digest,
            client: Arc::clone(scene.client),
            since: scene.at,
            deadline: None,
            had_expiry: false,
            is_certain: self.was_released,
            is_token_random: is_random(token),
            is_token_suspect: is_word(token),
            follows_look: scene.follows_look.is_some(),
            is_stillborn: false,
        });
        verdict.add(expiry.and_then(|expiry| lease.expire(expiry, scene.at)));
    }

    fn refuse(&mut self, now: i64, verdict: &mut Verdict) {
        if now - self.refusals.0 >= 1000 {
            self.refusals = (now, 0);
        }
        self.refusals.1 += 1;
        if self.refusals.1 >= STORM {
            let newly_counted = if self.refusals.1 == STORM { STORM } else { 1 };
            verdict.problems.push((Problem::PollingStorm, newly_counted));
        }
    }

    fn expire(
        &mut self,
        expiry: Expiry,
        only_if_none: bool,
        scene: &Scene<'_>,
        verdict: &mut Verdict,
    ) {
        if let Some(lease) = self.lease.as_mut().filter(|lease| !lease.had_expiry) {
            let is_atomic = scene.follows_bid.is_some_and(|bid| bid.is_atomic);
            verdict.add((!is_atomic).then_some(Problem::TwoStepExpiry));
            return verdict.add(lease.expire(expiry, scene.at));
        }
        if only_if_none && self.lease.as_ref().is_some_and(|lease| lease.deadline.is_some()) {
            return;
        }
        match scene.follows_bid {
            Some(PastBid { is_won: true, .. }) => {}
            Some(_) => verdict.add(Problem::LoserExtends),
            _ if scene.is_checked => {}
            _ => self.act_unchecked(Problem::UncheckedRenewal, scene, verdict),
        }
        verdict.add(self.lease.as_mut().and_then(|lease| lease.expire(expiry, scene.at)));
    }

    fn write(
        &mut self,
        value: &[u8],
        expiry: Option<Expiry>,
        keeps_ttl: bool,
        scene: &Scene<'_>,
        verdict: &mut Verdict,
    ) {
        let token = (scene.digest)(value);
        let Some(lease) = &mut self.lease else {
            self.evidence.looks_like_data = true;
            self.careless_taker = scene.is_careless_take().then(|| Arc::clone(scene.client));
            return;
        };
        // A run-once key is rightly replaced by its result, and a default by a choice.
        let is_renewal = std::mem::replace(&mut lease.token, token) == token;
        self.evidence.looks_like_data |= !is_renewal && !is_random(value);
        if let Some(expiry) = expiry {
            verdict.add(lease.expire(expiry, scene.at));
            if !scene.is_conditional {
                self.act_unchecked(Problem::UncheckedRenewal, scene, verdict);
            }
        } else if !keeps_ttl {
            self.strip(verdict);
        }
    }

    fn strip(&mut self, verdict: &mut Verdict) {
        if self.lease.as_mut().and_then(|lease| lease.deadline.take()).is_some() {
            verdict.add(Problem::StrippedTtl);
        }
    }

    /// With no token to go by, the connection tells whose act it is.
    fn act_unchecked(&mut self, problem: Problem, scene: &Scene<'_>, verdict: &mut Verdict) {
        let is_holder = self.is_held_by(scene.client);
        let lateness = self.formers.take(|former| !is_holder && former.is_on(scene.client));
        verdict.add(lateness);
        if lateness.is_some() || self.lease.is_some() {
            verdict.add(scene.fault(problem));
        }
    }

    fn is_held_by(&self, client: &Address) -> bool {
        self.lease.as_ref().is_some_and(|lease| lease.client == *client)
    }

    fn release(&mut self, scene: &Scene<'_>, verdict: &mut Verdict) {
        self.was_released = true;
        let Some(lease) = self.lease.take() else { return };
        self.evidence.note_release(
            lease.token,
            lease.is_token_random,
            lease.client == *scene.client,
        );
        verdict.add((!lease.had_expiry).then_some(Problem::NoExpiry));
        verdict.suspect_token = lease.is_token_suspect.then_some(lease.token);
    }
}
