//! Watches the messages between a loop and its member. It logs them, counts the rare ones, and
//! checks that all nodes have the same records and the same data after them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use leasehold_cluster::{Event, NodeId, Office, Request};
use leasehold_engine::Engine;

/// The data is compared after every so many records.
const AUDIT_INTERVAL: u64 = 64;

/// What all the witnesses of one world have seen.
#[derive(Default)]
pub struct Evidence {
    pub counts: BTreeMap<&'static str, u64>,
    /// A planted bug makes the nodes differ.
    pub is_tainted: bool,
    terms: BTreeMap<u64, u64>,
    dumps: BTreeMap<u64, Vec<String>>,
}

impl Evidence {
    pub fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }
}

pub struct Witness {
    id: NodeId,
    evidence: Rc<RefCell<Evidence>>,
    view: (u64, Office, Option<NodeId>),
    /// The last term in which it served, and so ran ahead of the log.
    served: u64,
    /// Its snapshot may have effects of the records up to this one.
    blurred_until: u64,
}

impl Witness {
    pub fn new(id: NodeId, evidence: Rc<RefCell<Evidence>>) -> Self {
        Self { id, evidence, view: Default::default(), served: 0, blurred_until: 0 }
    }

    pub fn note_request(&self, request: &Request) {
        match request {
            Request::Reload => self.note("reloads"),
            Request::Drained { .. } => self.note("handovers"),
            Request::SnapshotEnded { is_complete: false } => self.note("snapshots abandoned"),
            Request::SnapshotEnded { .. } => self.evidence.borrow_mut().count("snapshots taken"),
            _ => {}
        }
    }

    /// Returns a record's number if the data is to be audited after it.
    pub fn note_event(&mut self, event: &Event) -> Option<u64> {
        match event {
            Event::Committed(record) => {
                let term =
                    *self.evidence.borrow_mut().terms.entry(record.seq).or_insert(record.term);
                assert_eq!(term, record.term, "two records are number {}", record.seq);
                let is_exact = record.term != self.served && record.seq >= self.blurred_until;
                return (is_exact && record.seq % AUDIT_INTERVAL == 0).then_some(record.seq);
            }
            // The second word of its header is the last record sealed.
            Event::Chunk { payload, .. } => {
                self.blurred_until = u64::from_le_bytes(payload.as_chunks().0[1]) + 1;
            }
            Event::Reset { is_reload: false, .. } => self.note("snapshots installed"),
            Event::Guest { .. } => self.evidence.borrow_mut().count("clients relayed"),
            Event::View(view) if self.view != (view.term, view.office, view.leader) => {
                self.view = (view.term, view.office, view.leader);
                tracing::info!("node {}: term, office and leader are {:?}", self.id, self.view);
                if view.office == Office::Serving {
                    let is_again = std::mem::replace(&mut self.served, view.term) == view.term;
                    self.note(if is_again { "terms resumed" } else { "terms served" });
                }
            }
            _ => {}
        }
        None
    }

    pub fn audit(&self, seq: u64, engine: &Engine) {
        let (dump, evidence) = (engine.dump(), &mut *self.evidence.borrow_mut());
        // A node that waits for a reload has nothing.
        if dump.is_empty() || evidence.is_tainted {
            return;
        }
        let Some(first) = evidence.dumps.get(&seq) else {
            return drop(evidence.dumps.insert(seq, dump));
        };
        let (lacks, has) = (only_in(first, &dump), only_in(&dump, first));
        assert!(
            *first == dump,
            "at record {seq}, node {} lacks {lacks:#?} and has {has:#?}",
            self.id
        );
        evidence.count("audits");
    }

    fn note(&self, what: &'static str) {
        tracing::info!("node {}: one more of the {what}", self.id);
        self.evidence.borrow_mut().count(what);
    }
}

pub fn only_in<'a>(dump: &'a [String], other: &[String]) -> Vec<&'a String> {
    dump.iter().filter(|line| other.binary_search(line).is_err()).collect()
}
