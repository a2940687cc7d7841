//! On a nested machine, init is a VMM. Its guest runs this same init, and gets the console and the
//! line to the lab.

mod boot;
mod uart;

use anyhow::{Context, Result, bail};
use kvm_bindings::{KVM_PIT_SPEAKER_DUMMY, kvm_pit_config};
use kvm_ioctls::{Kvm, VcpuExit, VcpuFd};
use nix::sys::reboot::{RebootMode, reboot};
use std::fs::File;
use std::sync::Arc;
use uart::Uart;

/// The host's own command line, with what a guest needs beside it. That has its host's version, for
/// judging host fixes.
fn command_line() -> Result<String> {
    let host = host::Host::live();
    let own = host.read(host::path::CMDLINE).context("the command line cannot be read")?;
    // The guest's APIC timer needs no calibration, since it has TSC deadlines.
    let mut words: Vec<String> =
        own.split(' ').filter(|word| *word != "nolapic_timer").map(String::from).collect();
    words.push("8250.nr_uarts=2".into());
    if let Some(version) = host.version {
        words.push(format!("{}{}", host::Host::KVM_VERSION_OPTION, version.full_name()));
    }
    Ok(words.join(" "))
}

/// Runs the guest until it resets.
fn run(cpu: &mut VcpuFd, uarts: &[Uart]) -> Result<()> {
    const RTC_DATA_PORT: u16 = 0x71;
    let uart_at = |port: u16| uarts.iter().find(|uart| uart.has(port));
    loop {
        match cpu.run()? {
            VcpuExit::IoOut(port, bytes) => {
                uart_at(port).map_or(Ok(()), |uart| uart.write(port, bytes[0]))?
            }
            // All ones would say that the clock is being updated, and Linux would wait for that to
            // end.
            VcpuExit::IoIn(RTC_DATA_PORT, bytes) => bytes.fill(0),
            VcpuExit::IoIn(port, bytes) => {
                bytes.fill(uart_at(port).map_or(u8::MAX, |uart| uart.read(port)))
            }
            VcpuExit::MmioRead(_, bytes) => bytes.fill(u8::MAX),
            VcpuExit::MmioWrite(..) => {}
            VcpuExit::Shutdown => return Ok(()),
            exit => bail!("the nested guest stopped with the exit {exit:?}"),
        }
    }
}

/// Boots the guest. When it goes down, so does its host.
pub fn host_a_guest(link: File) -> Result<()> {
    let kvm = Kvm::new().context("a nested machine needs KVM, but /dev/kvm cannot be opened")?;
    let vm = Arc::new(kvm.create_vm()?);
    vm.create_irq_chip()?;
    vm.create_pit2(kvm_pit_config { flags: KVM_PIT_SPEAKER_DUMMY, ..Default::default() })?;
    let mut cpu = boot::load(&vm, &command_line()?)?;
    let console = Uart::new(&vm, uart::COM1, File::options().write(true).open("/dev/console")?);
    let to_the_lab = Uart::new(&vm, uart::COM2, link.try_clone()?);
    to_the_lab.receive_from(link);
    run(&mut cpu, &[console, to_the_lab])?;
    match reboot(RebootMode::RB_AUTOBOOT)? {}
}
