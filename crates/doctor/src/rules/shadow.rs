//! The rules, as they apply to one key.
//!
//! MONITOR shows no replies, so a shadow of the key works out who won. It cannot know what came
//! before the watch began: it takes the first bid for the winner, and is certain from the first
//! release on.

use std::sync::Arc;

use super::action::{Action, Expiry};
use crate::{Problem, Text, pattern};

/// Stands for a key or a token, so that neither is kept.
pub(super) type Digest = u64;
pub(super) type Address = Arc<str>;

/// How soon after a bid an EXPIRE is taken for its second step.
const SECOND_STEP_MILLIS: i64 = 2000;
/// The refusals of one key in one second that make a storm.
const STORM: u64 = 500;

/// What is known of the command's surroundings.
pub(super) struct Scene<'a> {
    pub at: i64,
    pub client: &'a Address,
    pub digest: &'a dyn Fn(&[u8]) -> Digest,
    /// A script or a watched transaction has read the key, so what it does now is conditional.
    pub is_checked: bool,
    /// The client's last action was a read of this key.
    pub follows_read: bool,
    /// The client's last action was a bid for this key.
    pub follows_bid: Option<PastBid>,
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
    fn add(&mut self, problem: Problem) {
        self.problems.push((problem, 1));
    }
}

struct Lease {
    token: Digest,
    client: Address,
    since: i64,
    deadline: Option<i64>,
    had_expiry: bool,
    is_certain: bool,
    is_token_suspect: bool,
    /// A doubtful expiry, kept until the key proves to be a lock.
    mistake: Option<Problem>,
}

/// A holder whose lease ran out before it released.
struct Former {
    token: Digest,
    client: Address,
    successors: u32,
}

pub(super) struct Shadow {
    pub pattern: Text,
    is_named_lock: bool,
    /// It has been used as a cache entry, a default or a counter.
    is_data: bool,
    was_released: bool,
    /// Grants from a queue are not shown, so its leases cannot be timed.
    has_queue: bool,
    lease: Option<Lease>,
    former: Option<Former>,
    /// The start of the current second, and the refusals in it.
    refusals: (i64, u64),
}

impl Shadow {
    pub fn new(key: &[u8]) -> Self {
        Self {
            pattern: pattern::of(key),
            is_named_lock: pattern::names_a_lock(key),
            is_data: false,
            was_released: false,
            has_queue: false,
            lease: None,
            former: None,
            refusals: (0, 0),
        }
    }

    /// The holder, if this is a lock that has had time to get an expiry and has none.
    pub fn stuck_holder(&self, now: i64) -> Option<&Address> {
        let lease = self.lease.as_ref().filter(|_| self.is_proven())?;
        (!lease.had_expiry && now - lease.since > SECOND_STEP_MILLIS).then_some(&lease.client)
    }

    pub fn apply(&mut self, action: Action<'_>, scene: &Scene<'_>) -> Verdict {
        let mut verdict = Verdict::default();
        self.lapse(scene.at);
        match action {
            Action::Bid { token, expiry, may_queue } => {
                self.has_queue |= may_queue && (self.lease.is_some() || !self.was_released);
                // A miss and then an NX write is how a cache is filled. Zero starts a counter.
                self.is_data |= token == b"0"
                    || (!self.is_named_lock && (scene.follows_read || token.len() > 256));
                self.bid(token, expiry, scene, &mut verdict);
            }
            Action::Write { value, expiry, keeps_ttl } => {
                self.write(value, expiry, keeps_ttl, scene, &mut verdict)
            }
            Action::Expire { expiry, only_if_none } => {
                self.expire(expiry, only_if_none, scene, &mut verdict)
            }
            Action::Persist => self.strip(&mut verdict),
            Action::Delete => {
                if !scene.is_checked {
                    self.act_unchecked(Problem::UncheckedRelease, scene, &mut verdict);
                }
                self.release(&mut verdict);
            }
            Action::Checked { token, expiry } => {
                let token = (scene.digest)(token);
                self.present(|it| it == token, &mut verdict);
                match (self.lease.as_mut().filter(|lease| lease.token == token), expiry) {
                    (Some(lease), Some(expiry)) => lease.expire(expiry, scene.at),
                    (Some(_), None) => self.release(&mut verdict),
                    (None, _) => {}
                }
            }
            Action::Read => {
                // Only a lock's holder has reason to read it, and a lock has an expiry.
                let is_own = |it: &Lease| it.client == *scene.client && it.deadline.is_some();
                self.is_data |= !self.is_named_lock
                    && !scene.is_checked
                    && self.lease.as_ref().is_some_and(|lease| !is_own(lease));
            }
            Action::Compute => self.is_data = true,
            Action::Forget => (self.lease, self.former, self.was_released) = (None, None, false),
        }
        if self.is_data {
            verdict = Verdict { is_won: verdict.is_won, ..Verdict::default() };
        }
        verdict
    }

    /// A script names this key. Its arguments may have a holder's token.
    pub fn meet_script(&mut self, arguments: &[Digest], at: i64) -> Verdict {
        let mut verdict = Verdict::default();
        self.lapse(at);
        if !self.is_data {
            self.present(|token| arguments.contains(&token), &mut verdict);
            if self.lease.as_ref().is_some_and(|lease| !arguments.contains(&lease.token)) {
                self.refuse(at, &mut verdict);
            }
        }
        verdict
    }

    /// A script has found the key free, or its own, and writes a token to it.
    pub fn grant(&mut self, token: &[u8], expiry: Option<Expiry>, scene: &Scene<'_>) -> Verdict {
        self.lease = None;
        self.apply(Action::Bid { token, expiry, may_queue: false }, scene)
    }

    /// Deduplication keys and defaults are written with NX too, but nobody releases them.
    fn is_proven(&self) -> bool {
        !self.is_data && (self.is_named_lock || self.was_released)
    }

    fn lapse(&mut self, now: i64) {
        if let Some(Lease { token, client, mistake, .. }) =
            self.lease.take_if(|lease| lease.deadline.is_some_and(|deadline| deadline < now))
        {
            let is_timed = !self.has_queue && mistake != Some(Problem::DurationAsTimestamp);
            self.former = is_timed.then_some(Former { token, client, successors: 0 });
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
        if let Some(lease) = &mut self.lease {
            let is_same = lease.token == digest;
            let is_rival = lease.client != *scene.client;
            lease.is_token_suspect |= is_same && is_rival && lease.is_certain && !scene.is_checked;
            // If the holder asks again, it may have lost the first time, or be renewing.
            if let Some(expiry) = expiry.filter(|_| is_same && !lease.is_token_suspect) {
                lease.expire(expiry, scene.at);
            }
            verdict.is_won = Some(false);
            // A script's refusals are counted as it starts.
            if !scene.is_checked {
                self.refuse(scene.at, verdict);
            }
            return;
        }
        self.former.take_if(|former| former.token == digest && former.client == *scene.client);
        self.former.iter_mut().for_each(|former| former.successors += 1);
        self.lease = Some(Lease {
            token: digest,
            client: Arc::clone(scene.client),
            since: scene.at,
            deadline: None,
            had_expiry: false,
            is_certain: self.was_released,
            is_token_suspect: is_word(token),
            mistake: None,
        });
        verdict.is_won = Some(true);
        expiry.inspect(|expiry| self.set_first_expiry(*expiry, scene.at, verdict));
    }

    fn set_first_expiry(&mut self, expiry: Expiry, now: i64, verdict: &mut Verdict) {
        let (is_proven, Some(lease)) = (self.is_proven(), &mut self.lease) else { return };
        lease.expire(expiry, now);
        lease.mistake = expiry.mistake(now);
        match lease.mistake {
            // This one is wrong whatever the key is for.
            Some(problem @ Problem::DurationAsTimestamp) => verdict.add(problem),
            Some(_) if is_proven => verdict.problems.extend(lease.mistake.take().map(|it| (it, 1))),
            _ => {}
        }
    }

    fn refuse(&mut self, now: i64, verdict: &mut Verdict) {
        if now - self.refusals.0 >= 1000 {
            self.refusals = (now, 0);
        }
        self.refusals.1 += 1;
        if self.refusals.1 >= STORM && self.is_proven() {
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
        if let Some(lease) = self.lease.as_ref().filter(|lease| !lease.had_expiry) {
            let is_atomic = scene.follows_bid.is_some_and(|bid| bid.is_atomic);
            let follows_bid =
                scene.follows_bid.is_some() || scene.at - lease.since <= SECOND_STEP_MILLIS;
            if !is_atomic && (follows_bid || self.is_proven()) {
                verdict.add(Problem::TwoStepExpiry);
            }
            return self.set_first_expiry(expiry, scene.at, verdict);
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
        self.lease.iter_mut().for_each(|lease| lease.expire(expiry, scene.at));
    }

    fn write(
        &mut self,
        value: &[u8],
        expiry: Option<Expiry>,
        keeps_ttl: bool,
        scene: &Scene<'_>,
        verdict: &mut Verdict,
    ) {
        let (token, is_proven) = ((scene.digest)(value), self.is_proven());
        let Some(lease) = &mut self.lease else {
            self.is_data |= !self.is_named_lock;
            return;
        };
        let is_renewal = std::mem::replace(&mut lease.token, token) == token;
        if let Some(expiry) = expiry {
            lease.expire(expiry, scene.at);
            // A run-once key is rightly replaced by its result.
            self.is_data |= !is_renewal && !is_proven;
            if !scene.is_checked {
                self.act_unchecked(Problem::UncheckedRenewal, scene, verdict);
            }
        } else if !keeps_ttl {
            self.is_data |= lease.deadline.is_none() && !is_proven;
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
        let is_holder = self.lease.as_ref().is_some_and(|lease| lease.client == *scene.client);
        let is_former = self.former.as_ref().is_some_and(|former| {
            former.client == *scene.client && former.successors <= 1 && !is_holder
        });
        if is_former {
            self.present(|_| true, verdict);
        }
        if is_former || self.lease.is_some() {
            verdict.add(if scene.follows_read { Problem::SeparateCheck } else { problem });
        }
    }

    /// Someone acts as the holder of a token that `is_theirs`.
    fn present(&mut self, is_theirs: impl Fn(Digest) -> bool, verdict: &mut Verdict) {
        let Some(former) = self.former.take_if(|former| is_theirs(former.token)) else { return };
        let is_succeeded = former.successors > 0;
        verdict.add(if is_succeeded { Problem::LateRelease } else { Problem::OutlastedLease });
    }

    fn release(&mut self, verdict: &mut Verdict) {
        self.was_released = true;
        let Some(lease) = self.lease.take() else { return };
        if !lease.had_expiry {
            verdict.add(Problem::NoExpiry);
        }
        verdict.problems.extend(lease.mistake.map(|mistake| (mistake, 1)));
        verdict.suspect_token = lease.is_token_suspect.then_some(lease.token);
    }
}

impl Lease {
    fn expire(&mut self, expiry: Expiry, now: i64) {
        (self.deadline, self.had_expiry) = (Some(expiry.deadline(now)), true);
    }
}

/// Such as `1`, `true` or `locked`.
fn is_word(token: &[u8]) -> bool {
    let is_letter = |byte: &u8| byte.is_ascii_alphabetic() || b"_-".contains(byte);
    token.len() <= 2 || (token.len() <= 12 && token.iter().all(is_letter))
}
