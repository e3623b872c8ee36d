//! Adds sightings up into findings, one for each problem and key pattern.

use std::collections::BTreeMap;

use super::shadow::{Address, Digest};
use crate::{Finding, Problem, Text};

/// Past this, further patterns share the finding for `*`.
const MOST_FINDINGS: usize = 1000;
const MOST_CLIENTS: usize = 5;

#[derive(Clone)]
pub(super) struct Sighting {
    pub problem: Problem,
    pub key: Digest,
    pub pattern: Text,
    pub client: Address,
    pub count: u64,
    /// If not, it is reported only if the keys of its pattern turn out to be locks.
    pub is_conclusive: bool,
}

/// A count, and the first few clients, each with its name if that was known.
type Total = (u64, Vec<(Address, Option<Text>)>);

#[derive(Clone, Default)]
pub(super) struct Tally {
    conclusive: BTreeMap<(Problem, Text), Total>,
    doubtful: BTreeMap<(Problem, Text), Total>,
}

impl Tally {
    pub fn add(&mut self, sighting: Sighting, name_of: impl FnOnce(&Address) -> Option<Text>) {
        let Sighting { problem, pattern, client, count, is_conclusive, .. } = sighting;
        let totals = if is_conclusive { &mut self.conclusive } else { &mut self.doubtful };
        let mut heading = (problem, pattern);
        if totals.len() >= MOST_FINDINGS && !totals.contains_key(&heading) {
            if !is_conclusive {
                return;
            }
            heading.1 = Text::from("*");
        }
        let name = name_of(&client);
        merge(totals.entry(heading).or_default(), (count, vec![(client, name)]));
    }

    pub fn into_findings(
        mut self,
        is_of_locks: impl Fn(&Text) -> bool,
        name_of: impl Fn(&Address) -> Option<Text>,
    ) -> Vec<Finding> {
        for (heading, total) in self.doubtful.into_iter().filter(|(it, _)| is_of_locks(&it.1)) {
            merge(self.conclusive.entry(heading).or_default(), total);
        }
        let describe = |(address, name): (Address, Option<Text>)| match name.or(name_of(&address)) {
            Some(Text(name)) => Text([address.as_bytes(), b" (", &name, b")"].concat()),
            None => address.as_bytes().into(),
        };
        let finding = |((problem, pattern), (count, clients)): (_, Total)| Finding {
            clients: clients.into_iter().map(describe).collect(),
            ..Finding::new(problem, pattern, count)
        };
        self.conclusive.into_iter().map(finding).collect()
    }
}

fn merge((count, clients): &mut Total, more: Total) {
    *count += more.0;
    for client in more.1 {
        if clients.len() < MOST_CLIENTS && clients.iter().all(|known| known.0 != client.0) {
            clients.push(client);
        }
    }
}
