//! What `perf list` calls the generic and the cache events.

use crate::{Attr, cache};

/// In the order of their numbers.
const GENERIC: [&str; 10] = [
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];
const CACHES: [&str; 7] = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
const OPERATIONS: [[&str; 2]; 3] =
    [["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];

/// Each of those events with its name. Cycles come first.
pub fn named_events() -> Vec<(String, Attr)> {
    let mut events = Vec::new();
    for (name, config) in GENERIC.into_iter().zip(0..) {
        events.push((name.to_owned(), Attr::hardware(config)));
    }
    for (cache, id) in CACHES.into_iter().zip(0..) {
        for (results, operation) in OPERATIONS.into_iter().zip(0..) {
            for (name, result) in results.into_iter().zip(0..) {
                events.push((format!("{cache}-{name}"), cache::event(id, operation, result)));
            }
        }
    }
    events
}
