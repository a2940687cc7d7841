//! The functions that Linux looks for, and where their registers are.

use crate::function::{BoxLayout, CONFIG_SIZE, Function, Space};
use lab_link::{Fault, SnrFunction};
use lab_pmon::Pmon;

const INTEL: u32 = 0x8086;
const UBOX: u32 = 0x3460;
const ROOT_PORT_A: u32 = 0x334a;
const M2M: u32 = 0x344a;
const MEMORY_CONTROLLER: u32 = 0x3451;

/// Offsets in configuration space.
const IDS: usize = 0x00;
const COMMAND_AND_STATUS: usize = 0x04;
const CLASS: usize = 0x08;
const HEADER_TYPE: usize = 0x0c;
const FIRST_CAPABILITY: usize = 0x34;
const INTERRUPT: usize = 0x3c;
const EXPRESS_CAPABILITY: usize = 0x40;
const UBOX_NODE_ID: usize = 0xc0;
const UBOX_NODE_OF_PACKAGE: usize = 0xd4;

/// The event with which M2M and IMC count their clock.
const CLOCK_TICKS: u64 = 0x00;

#[derive(Clone, Copy, PartialEq)]
enum PortType {
    RootPort = 4,
    IntegratedEndpoint = 9,
}

fn put(config: &mut [u8], offset: usize, value: u32) {
    config[offset..][..4].copy_from_slice(&value.to_le_bytes());
}

fn header(device: u32, express: Option<PortType>) -> Vec<u8> {
    const PCI_BRIDGE: u32 = 0x0604;
    const PERFORMANCE_COUNTERS: u32 = 0x1101;
    const HAS_CAPABILITIES: u32 = 1 << 20;
    const EXPRESS_VERSION_2: u32 = 2 << 16 | 0x10;
    let mut config = vec![0; CONFIG_SIZE];
    let is_bridge = express == Some(PortType::RootPort);
    put(&mut config, IDS, device << 16 | INTEL);
    put(&mut config, CLASS, if is_bridge { PCI_BRIDGE } else { PERFORMANCE_COUNTERS } << 16);
    put(&mut config, HEADER_TYPE, u32::from(is_bridge) << 16);
    // Some kernels leave a root port without a driver unless it has an interrupt pin.
    put(&mut config, INTERRUPT, u32::from(is_bridge) << 8);
    if let Some(port_type) = express {
        put(&mut config, COMMAND_AND_STATUS, HAS_CAPABILITIES);
        put(&mut config, FIRST_CAPABILITY, EXPRESS_CAPABILITY as u32);
        put(&mut config, EXPRESS_CAPABILITY, (port_type as u32) << 20 | EXPRESS_VERSION_2);
    }
    config
}

/// The function that tells which package its bus belongs to.
fn ubox(node: u32) -> Function {
    const PACKAGE_N_IS_NODE_N: u32 = 0o7654_3210;
    let mut config = header(UBOX, Some(PortType::IntegratedEndpoint));
    put(&mut config, UBOX_NODE_ID, node);
    put(&mut config, UBOX_NODE_OF_PACKAGE, PACKAGE_N_IS_NODE_N);
    Function::new(config)
}

/// The model of a function.
pub fn build(function: SnrFunction, fault: Option<Fault>) -> Function {
    let endpoint = |device| Function::new(header(device, Some(PortType::IntegratedEndpoint)));
    let counter_stride = if fault == Some(Fault::UncoreStride) { 4 } else { 8 };
    let in_config = |box_control, controls| BoxLayout {
        space: Space::Config,
        box_control,
        counters: box_control + 8,
        counter_stride,
        controls,
        control_stride: 8,
    };
    let in_memory = |base| BoxLayout {
        space: Space::Memory,
        box_control: base,
        counters: base + 8,
        counter_stride: 8,
        controls: base + 0x40,
        control_stride: 4,
    };
    let clocked = || Pmon::new(Some(CLOCK_TICKS), fault);
    match function {
        SnrFunction::Ubox => ubox(0),
        SnrFunction::UboxNode1 => ubox(1),
        // QEMU accepts no root port, so it is shown a plain function; the guest then sees the port.
        SnrFunction::Pcie3 => Function::new(header(ROOT_PORT_A, None))
            .becoming(header(ROOT_PORT_A, Some(PortType::RootPort)))
            .with_box(in_config(0x4e0, 0x508), Pmon::new(None, fault)),
        SnrFunction::M2m => endpoint(M2M).with_box(in_config(0x438, 0x468), clocked()),
        SnrFunction::Imc => endpoint(MEMORY_CONTROLLER)
            .with_box(in_memory(0x2_2800), clocked())
            .with_box(in_memory(0x2_6800), clocked()),
    }
}
