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
}

#[derive(Clone, Default)]
pub(super) struct Tally(BTreeMap<(Problem, Text), Finding>);

impl Tally {
    pub fn add(&mut self, sighting: Sighting, describe: impl FnOnce(&Address) -> Text) {
        let mut name = (sighting.problem, sighting.pattern);
        if self.0.len() >= MOST_FINDINGS && !self.0.contains_key(&name) {
            name.1 = Text::from("*");
        }
        let start =
            |(problem, pattern): &(Problem, Text)| Finding::new(*problem, pattern.clone(), 0);
        let finding = self.0.entry(name).or_insert_with_key(start);
        finding.count += sighting.count;
        if finding.clients.len() < MOST_CLIENTS {
            let client = describe(&sighting.client);
            if !finding.clients.contains(&client) {
                finding.clients.push(client);
            }
        }
    }

    pub fn into_findings(self) -> Vec<Finding> {
        self.0.into_values().collect()
    }
}
