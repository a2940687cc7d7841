//! The vfio-user side of a function.

use crate::function::{Function, Space};
use anyhow::Result;
use std::fs::File;
use std::io;
use std::path::Path;
use vfio_bindings::bindings::vfio::{
    VFIO_PCI_BAR0_REGION_INDEX, VFIO_PCI_CONFIG_REGION_INDEX, VFIO_PCI_NUM_IRQS,
    VFIO_PCI_NUM_REGIONS, VFIO_REGION_INFO_FLAG_READ, VFIO_REGION_INFO_FLAG_WRITE,
    vfio_region_info,
};
use vfio_user::{DmaMapFlags, DmaUnmapFlags, IrqInfo, Server, ServerBackend, ServerRegion};

fn space(region: u32) -> Option<Space> {
    match region {
        VFIO_PCI_CONFIG_REGION_INDEX => Some(Space::Config),
        VFIO_PCI_BAR0_REGION_INDEX => Some(Space::Memory),
        _ => None,
    }
}

fn locate(function: &Function, region: u32, offset: u64, len: usize) -> io::Result<(Space, usize)> {
    let fits = |space: &Space| offset.saturating_add(len as u64) <= function.size(*space) as u64;
    Ok((space(region).filter(fits).ok_or(io::ErrorKind::InvalidInput)?, offset as usize))
}

impl ServerBackend for Function {
    fn region_read(&mut self, region: u32, offset: u64, data: &mut [u8]) -> io::Result<()> {
        let (space, offset) = locate(self, region, offset, data.len())?;
        let dwords = (offset & !3..offset + data.len()).step_by(4);
        let bytes: Vec<u8> = dwords.flat_map(|at| self.read(space, at).to_le_bytes()).collect();
        data.copy_from_slice(&bytes[offset & 3..][..data.len()]);
        Ok(())
    }

    fn region_write(&mut self, region: u32, offset: u64, data: &[u8]) -> io::Result<()> {
        let (space, offset) = locate(self, region, offset, data.len())?;
        // Every register that takes a write starts on a dword.
        for (at, bytes) in (offset..).step_by(4).zip(data.chunks(4)).filter(|(at, _)| at % 4 == 0) {
            self.write(
                space,
                at,
                bytes.iter().rev().fold(0, |value, byte| value << 8 | u32::from(*byte)),
            );
        }
        Ok(())
    }

    fn reset(&mut self) -> io::Result<()> {
        Function::reset(self);
        Ok(())
    }

    // The uncore does no DMA and raises no interrupts.
    fn dma_map(
        &mut self,
        _: DmaMapFlags,
        _: u64,
        _: u64,
        _: u64,
        _: Option<File>,
    ) -> io::Result<()> {
        Ok(())
    }

    fn dma_unmap(&mut self, _: DmaUnmapFlags, _: u64, _: u64) -> io::Result<()> {
        Ok(())
    }

    fn set_irqs(&mut self, _: u32, _: u32, _: u32, _: u32, _: Vec<File>) -> io::Result<()> {
        Ok(())
    }
}

/// Listens on `socket`, and serves one connection from a new thread.
pub fn serve(socket: &str, mut function: Function) -> Result<()> {
    let regions = (0..VFIO_PCI_NUM_REGIONS).map(|index| {
        let size = space(index).map_or(0, |space| function.size(space)) as u64;
        let flags =
            if size == 0 { 0 } else { VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE };
        let region_info = vfio_region_info {
            argsz: size_of::<vfio_region_info>() as u32,
            flags,
            index,
            size,
            ..Default::default()
        };
        ServerRegion { region_info, sparse_areas: vec![], mmap_fd: None }
    });
    let interrupts = (0..VFIO_PCI_NUM_IRQS).map(|index| IrqInfo { index, flags: 0, count: 0 });
    let server = Server::new(Path::new(socket), true, interrupts.collect(), regions.collect())?;
    std::thread::spawn(move || {
        if let Err(error) = server.run(&mut function) {
            eprintln!("{error}");
        }
    });
    Ok(())
}
