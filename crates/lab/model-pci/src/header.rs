//! The configuration space with which a function begins.

use lab_link::PciFunction;

pub const CONFIG_SIZE: usize = 4096;
const INTEL: u32 = 0x8086;

/// Offsets in configuration space.
const IDS: u32 = 0x00;
const COMMAND_AND_STATUS: u32 = 0x04;
const CLASS: u32 = 0x08;
const HEADER_TYPE: u32 = 0x0c;
const FIRST_CAPABILITY: u32 = 0x34;
const INTERRUPT: u32 = 0x3c;
/// Where the capabilities are. The uncore's own registers begin at 0x90.
const EXPRESS_CAPABILITY: u32 = 0x40;
const DISCOVERY_CAPABILITY: u32 = 0x100;

#[derive(Clone, Copy, PartialEq)]
pub enum PortType {
    RootPort = 4,
    IntegratedEndpoint = 9,
}

pub fn put(config: &mut [u8], offset: u32, value: u32) {
    config[offset as usize..][..4].copy_from_slice(&value.to_le_bytes());
}

/// Without a port type, the function is one of plain PCI.
pub fn header(function: &PciFunction, express: Option<PortType>) -> Vec<u8> {
    const PCI_BRIDGE: u32 = 0x0604;
    const PERFORMANCE_COUNTERS: u32 = 0x1101;
    const HAS_CAPABILITIES: u32 = 1 << 20;
    const EXPRESS_VERSION_2: u32 = 2 << 16 | 0x10;
    const DVSEC_VERSION_1: u32 = 1 << 16 | 0x23;
    const UNCORE_DISCOVERY_DVSEC_ID_PMON: u32 = 1;
    let mut config = vec![0; CONFIG_SIZE];
    let is_bridge = express == Some(PortType::RootPort);
    put(&mut config, IDS, u32::from(function.device) << 16 | INTEL);
    put(&mut config, CLASS, if is_bridge { PCI_BRIDGE } else { PERFORMANCE_COUNTERS } << 16);
    put(&mut config, HEADER_TYPE, u32::from(is_bridge) << 16);
    // Some kernels leave a root port without a driver unless it has an interrupt pin.
    put(&mut config, INTERRUPT, u32::from(is_bridge) << 8);
    if let Some(port_type) = express {
        put(&mut config, COMMAND_AND_STATUS, HAS_CAPABILITIES);
        put(&mut config, FIRST_CAPABILITY, EXPRESS_CAPABILITY);
        put(&mut config, EXPRESS_CAPABILITY, (port_type as u32) << 20 | EXPRESS_VERSION_2);
    }
    if function.has_discovery_table {
        // The capability has 16 bytes. Its last dword is zero, which names BAR0.
        put(&mut config, DISCOVERY_CAPABILITY, DVSEC_VERSION_1);
        put(&mut config, DISCOVERY_CAPABILITY + 4, 16 << 20 | INTEL);
        put(&mut config, DISCOVERY_CAPABILITY + 8, UNCORE_DISCOVERY_DVSEC_ID_PMON);
    }
    for [offset, value] in &function.config {
        put(&mut config, *offset, *value);
    }
    config
}
