//! What a machine's file says of an Intel uncore: its counter boxes, and its PCI functions.

use serde::{Deserialize, Serialize};

/// No box has more counters.
pub const MOST_BOX_COUNTERS: u32 = 4;

fn at_zero() -> Vec<u32> {
    vec![0]
}

fn most_counters() -> u32 {
    MOST_BOX_COUNTERS
}

/// The counter boxes of one kind. An address is an MSR's number, or an offset in a PCI function's
/// configuration space or memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Boxes {
    /// The address of each box. The other addresses count from there.
    #[serde(default = "at_zero")]
    pub at: Vec<u32>,
    /// The register that resets and freezes a box. Those of client processors have none.
    pub box_control: Option<u32>,
    /// The first counter's control, and the distance to the next.
    pub controls: [u32; 2],
    /// The same for the counters.
    pub counters: [u32; 2],
    /// How many counters a box has.
    #[serde(default = "most_counters")]
    pub size: u32,
    /// The event that counts the box's clock.
    pub clock_event: Option<u64>,
    /// A read-only count of that clock, which never stops.
    pub free_running_clock: Option<u32>,
    /// Registers that only hold what is written, such as filters.
    #[serde(default)]
    pub plain_registers: Vec<u32>,
    /// Their type in the discovery table. Such boxes have other bits in their box control, and no
    /// enable bit.
    pub discovery_type: Option<u16>,
}

impl Boxes {
    /// What the model cannot be, if these are such boxes.
    pub fn objection(&self) -> Option<&'static str> {
        let is_near = |first: u32| {
            let offset = self.box_control.and_then(|control| first.checked_sub(control));
            offset.is_some_and(|offset| offset <= 0xff)
        };
        if !(1..=MOST_BOX_COUNTERS).contains(&self.size) {
            Some("a box has 1 to 4 counters")
        } else if self.controls[1] == 0 || self.counters[1] == 0 {
            Some("two registers cannot be at one address")
        } else if self.discovery_type.is_some()
            && !(is_near(self.controls[0]) && is_near(self.counters[0]))
        {
            Some("the discovery table needs the registers within 0xff after a box control")
        } else {
            None
        }
    }
}

/// A PCI function of Intel's, on bus 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PciFunction {
    /// Its device and function number, such as `[0x0c, 0]`.
    pub slot: [u8; 2],
    /// Its device id.
    pub device: u16,
    /// It is a root port, and no integrated endpoint.
    #[serde(default)]
    pub is_root_port: bool,
    /// The offset and value of each dword of configuration space that tells the driver something.
    #[serde(default)]
    pub config: Vec<[u32; 2]>,
    /// The boxes in its configuration space.
    #[serde(default)]
    pub boxes: Vec<Boxes>,
    /// Those in its memory.
    #[serde(default)]
    pub memory_boxes: Vec<Boxes>,
    /// Its memory begins with the discovery table of its package.
    #[serde(default)]
    pub has_discovery_table: bool,
    /// The package whose discovery table lists its boxes.
    #[serde(default)]
    pub package: u32,
}

impl PciFunction {
    /// Its slot as `lspci` and QEMU write it, which is also the name of its socket.
    pub fn address(&self) -> String {
        format!("{:02x}.{}", self.slot[0], self.slot[1])
    }

    /// What the model cannot be, if this is such a function.
    pub fn objection(&self) -> Option<&'static str> {
        if !(1..0x1f).contains(&self.slot[0]) || self.slot[1] > 7 {
            Some("the slots are from [0x01, 0] to [0x1e, 7]")
        } else if self.config.iter().any(|[offset, _]| offset % 4 != 0 || *offset >= 0x1000) {
            Some("configuration space has dwords below 0x1000")
        } else {
            self.boxes.iter().chain(&self.memory_boxes).find_map(Boxes::objection)
        }
    }
}
