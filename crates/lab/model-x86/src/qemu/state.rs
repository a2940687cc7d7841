//! What must outlive a snapshot. While no counter runs, the last write to each register is all that
//! the units remember.

use serde::{Deserialize, Serialize};

/// What one vCPU has been told.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct State {
    /// The plugin interface does not show IDTR, so it is learnt from `lidt`.
    pub idt: u64,
    /// `EFER.SVME`, which is learnt from `wrmsr`.
    pub has_svm_on: bool,
    /// AMD's extended LVT entries, which QEMU's APIC lacks. `None` has never been written.
    pub extended_lvt: [Option<u32>; 4],
    /// Each MSR that has been written, with its last value, the most recent last.
    pub writes: Vec<(u32, u64)>,
}

impl State {
    pub fn note_write(&mut self, msr: u32, value: u64) {
        self.writes.retain(|(earlier, _)| *earlier != msr);
        self.writes.push((msr, value));
    }
}

/// The state of each vCPU; none if there is no such file.
pub fn load(file: &str) -> Result<Vec<State>, String> {
    let Ok(text) = std::fs::read_to_string(file) else { return Ok(vec![]) };
    serde_json::from_str(&text).map_err(|error| format!("{file}: {error}"))
}

pub fn save(file: &str, states: &[State]) -> std::io::Result<()> {
    std::fs::write(file, serde_json::to_vec(states)?)
}
