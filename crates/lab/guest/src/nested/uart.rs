//! The nested guest's serial ports.

use anyhow::{Result, anyhow};
use kvm_ioctls::VmFd;
use std::fs::File;
use std::io::{self, LineWriter, Read, Write};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;
use vm_superio::serial::NoEvents;
use vm_superio::{Serial, Trigger};

/// The first port and the interrupt of each.
pub const COM1: (u16, u32) = (0x3f8, 4);
pub const COM2: (u16, u32) = (0x2f8, 3);
const REGISTERS: u16 = 8;

struct Irq(Arc<VmFd>, u32);

impl Trigger for Irq {
    type E = kvm_ioctls::Error;

    fn trigger(&self) -> Result<(), Self::E> {
        self.0.set_irq_line(self.1, true)?;
        self.0.set_irq_line(self.1, false)
    }
}

/// The device flushes after every byte, which would cost the host a system call and an interrupt
/// for each.
struct WholeLines(LineWriter<File>);

impl Write for WholeLines {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

type Device = Serial<Irq, NoEvents, WholeLines>;

/// A 16550 whose output goes to a file of the host's.
#[derive(Clone)]
pub struct Uart {
    first_port: u16,
    device: Arc<Mutex<Device>>,
}

impl Uart {
    pub fn new(vm: &Arc<VmFd>, (first_port, irq): (u16, u32), output: File) -> Self {
        let device = Serial::new(Irq(vm.clone(), irq), WholeLines(LineWriter::new(output)));
        Self { first_port, device: Arc::new(Mutex::new(device)) }
    }

    fn device(&self) -> MutexGuard<'_, Device> {
        self.device.lock().expect("a panic in init ends the machine")
    }

    pub fn has(&self, port: u16) -> bool {
        (self.first_port..self.first_port + REGISTERS).contains(&port)
    }

    pub fn read(&self, port: u16) -> u8 {
        self.device().read((port - self.first_port) as u8)
    }

    pub fn write(&self, port: u16, byte: u8) -> Result<()> {
        self.device()
            .write((port - self.first_port) as u8, byte)
            .map_err(|error| anyhow!("a serial port: {error}"))
    }

    /// From now on, passes what comes from `input` to the guest, as fast as that empties the port's
    /// FIFO.
    pub fn receive_from(&self, mut input: File) {
        let (uart, mut piece) = (self.clone(), [0; 1024]);
        thread::spawn(move || {
            while let Ok(length @ 1..) = input.read(&mut piece) {
                let mut rest = &piece[..length];
                while !rest.is_empty() {
                    let taken = uart.device().enqueue_raw_bytes(rest).unwrap_or(0);
                    rest = &rest[taken..];
                    thread::sleep(Duration::from_millis(1));
                }
            }
        });
    }
}
