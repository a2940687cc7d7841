//! Snow Ridge's CHA and IIO boxes, which are reached through MSRs. Their clock is the instructions
//! of their package.

use crate::unit::{Cpu, Gp, Unit, Work};
use lab_link::Fault;
use lab_pmon::{COUNTERS, Pmon, Register};
use std::ops::RangeInclusive;

const SNR_CHA_MSR_PMON_BOX_CTL: u32 = 0x1c00;
const SNR_IIO_MSR_PMON_BOX_CTL: u32 = 0x1e00;
const SNR_IIO_FREE_RUNNING_IOCLK: u32 = 0x1eac;
/// Each box takes this many MSR numbers, and has its box control first.
const BOX_SPAN: u32 = 16;
const FREE_RUNNING_WIDTH: u32 = 48;

/// Where the boxes of one kind are.
pub struct Layout {
    first_msr: u32,
    boxes: u32,
    first_control: u32,
    first_counter: u32,
    clock_event: u64,
    /// The first box's read-only count of its clock, which never stops.
    free_running_clock: Option<u32>,
}

pub const CHA: Layout = Layout {
    first_msr: SNR_CHA_MSR_PMON_BOX_CTL,
    boxes: 6,
    first_control: 1,
    first_counter: 8,
    clock_event: 0x00,
    free_running_clock: None,
};
pub const IIO: Layout = Layout {
    first_msr: SNR_IIO_MSR_PMON_BOX_CTL,
    boxes: 5,
    first_control: 8,
    first_counter: 1,
    clock_event: 0x01,
    free_running_clock: Some(SNR_IIO_FREE_RUNNING_IOCLK),
};

impl Layout {
    fn free_running_clocks(&self) -> impl Iterator<Item = u32> {
        (0..self.boxes).filter_map(|index| Some(self.free_running_clock? + index * BOX_SPAN))
    }

    /// The register at `offset` within a box. The others, such as the CHA's filter, ignore writes
    /// and read zero.
    fn register(&self, offset: u32) -> Option<Register> {
        let index_from = |first: u32| {
            offset.checked_sub(first).map(|index| index as usize).filter(|index| *index < COUNTERS)
        };
        let control = index_from(self.first_control).map(Register::Control);
        let counter = index_from(self.first_counter).map(Register::Counter);
        if offset == 0 { Some(Register::BoxControl) } else { control.or(counter) }
    }
}

/// All boxes of one kind in a package.
pub struct Boxes {
    layout: &'static Layout,
    boxes: Vec<Pmon>,
    /// Handed to the boxes only when one is accessed.
    unseen_clocks: u64,
    all_clocks: u64,
}

impl Boxes {
    pub fn new(layout: &'static Layout, fault: Option<Fault>) -> Self {
        let boxes = (0..layout.boxes).map(|_| Pmon::new(Some(layout.clock_event), fault)).collect();
        Self { layout, boxes, unseen_clocks: 0, all_clocks: 0 }
    }

    fn find(&mut self, msr: u32) -> Option<(&mut Pmon, Register)> {
        let clocks = std::mem::take(&mut self.unseen_clocks);
        self.boxes.iter_mut().for_each(|pmon| pmon.tick(clocks));
        let offset = msr - self.layout.first_msr;
        Some((
            &mut self.boxes[(offset / BOX_SPAN) as usize],
            self.layout.register(offset % BOX_SPAN)?,
        ))
    }
}

impl Unit for Boxes {
    fn msrs(&self) -> Vec<RangeInclusive<u32>> {
        let Layout { first_msr, boxes, .. } = *self.layout;
        let clocks = self.layout.free_running_clocks().map(|msr| msr..=msr);
        clocks.chain([first_msr..=first_msr + boxes * BOX_SPAN - 1]).collect()
    }

    fn read_msr(&mut self, msr: u32) -> Result<u64, Gp> {
        if self.layout.free_running_clocks().any(|clock| clock == msr) {
            return Ok(self.all_clocks % (1 << FREE_RUNNING_WIDTH));
        }
        Ok(self.find(msr).map_or(0, |(pmon, register)| pmon.read(register)))
    }

    fn write_msr(&mut self, msr: u32, value: u64) -> Result<(), Gp> {
        if self.layout.free_running_clocks().any(|clock| clock == msr) {
            return Err(Gp);
        }
        if let Some((pmon, register)) = self.find(msr) {
            pmon.write(register, value);
        }
        Ok(())
    }

    fn advance(&mut self, work: &Work, _: &mut dyn Cpu) {
        self.unseen_clocks += work.instructions.total();
        self.all_clocks += work.instructions.total();
    }
}
