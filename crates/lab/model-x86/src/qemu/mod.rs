//! The plugin's entry point, and the instrumentation of translated code.

mod at_block;
mod ffi;
mod guest;
mod shared_thread;
mod state;
mod svm;
mod tally;
mod vcpu;
mod vmcb;
mod watcher;

use crate::block::Code;
use crate::decode::{Kind, classify, is_load_op_store};
use crate::follower::Diversion;
use crate::unit::{ByMode, LOAD_OP_STORES, LOADS, STORES};
use crate::units::Wiring;
use ffi::*;
use lab_link::{NO_SHARED_THREAD, PluginSettings};
use shared_thread::Internals;
use state::State;
use std::ffi::{CStr, c_char, c_int, c_uint};
use std::mem::offset_of;
use std::sync::{Mutex, OnceLock};
use svm::Owner;
use tally::{Begun, DUE, Tally};
use vcpu::{APIC_BASE, Vcpu};

/// A vCPU's entry in the scoreboard. QEMU may move entries, so no pointer to one is kept.
#[repr(C)]
struct Entry {
    tally: Tally,
    vcpu: *mut Vcpu,
}

struct Plugin {
    scoreboard: usize,
    settings: PluginSettings,
    /// The state of each vCPU when the snapshot was taken, if this is a restored guest.
    restored: Vec<State>,
    machine: Mutex<Wiring>,
    /// Set if several vCPUs take turns on one thread.
    shared_thread: Option<Internals>,
}

static PLUGIN: OnceLock<Plugin> = OnceLock::new();

fn plugin() -> &'static Plugin {
    PLUGIN.get().expect("QEMU installs the plugin before it calls anything else")
}

fn entry(index: c_uint) -> *mut Entry {
    // SAFETY: the scoreboard is ours, and QEMU gave us the index.
    unsafe { qemu_plugin_scoreboard_find(plugin().scoreboard as Ptr, index) }.cast()
}

fn with_vcpu<T>(index: c_uint, act: impl FnOnce(&mut Vcpu, &mut Tally) -> T) -> T {
    let entry = entry(index);
    // SAFETY: `start_model` filled the entry. Only the vCPU's own thread uses it, and callbacks do not
    // nest.
    unsafe { act(&mut *(*entry).vcpu, &mut (*entry).tally) }
}

/// The first thing that is done for each vCPU, whether it is modelled or only watched.
extern "C" fn on_creation(index: c_uint, _: usize) {
    if let Some(internals) = plugin().shared_thread {
        // SAFETY: QEMU calls this for a vCPU before it runs.
        unsafe { internals.declare_parallel(index) };
    }
    match plugin().settings.watched {
        Some(arch) => watcher::learn_registers(arch),
        None => start_model(index),
    }
}

fn start_model(index: c_uint) {
    guest::learn_registers();
    let mut machine = plugin().machine.lock().expect("a panic ends QEMU");
    let bus = machine.bus_for(index).expect("the units were tried at the start");
    let state = plugin().restored.get(index as usize).cloned().unwrap_or_default();
    let vcpu =
        Vcpu::new(index.into(), bus, machine.core_for(index), state, plugin().settings.trace);
    let vcpu = Box::into_raw(Box::new(vcpu));
    // SAFETY: QEMU has just made room for this vCPU's entry, and zeroed it.
    unsafe { (*entry(index)).vcpu = vcpu };
    with_vcpu(index, Vcpu::arm);
}

/// QEMU has stopped every vCPU by now.
extern "C" fn on_exit(_: usize) {
    let Some(file) = &plugin().settings.state_file else { return };
    let states: Vec<State> = (0..qemu_plugin_num_vcpus() as c_uint)
        .map(|index| with_vcpu(index, |vcpu, _| vcpu.state.clone()))
        .collect();
    if let Err(error) = state::save(file, &states) {
        eprintln!("pmucheck's PMU model: {file}: {error}");
    }
}

extern "C" fn on_alarm(index: c_uint, description: usize) {
    // SAFETY: `on_translate` passed either null or a description that it leaked.
    let block = unsafe { (description as *const Code).as_ref() };
    if let Some(detour) = with_vcpu(index, |vcpu, tally| vcpu.on_alarm(tally, block)) {
        // SAFETY: the callback was registered as one that sets the PC. This jumps away, over no
        // destructor.
        unsafe { qemu_plugin_set_pc(detour) }
    }
}

extern "C" fn on_follower(index: c_uint, _: usize) {
    with_vcpu(index, |vcpu, _| vcpu.apply_fixup());
}

extern "C" fn on_cpuid(index: c_uint, _: usize) {
    with_vcpu(index, Vcpu::on_cpuid);
}

extern "C" fn on_rdtsc(index: c_uint, _: usize) {
    with_vcpu(index, Vcpu::on_rdtsc);
}

extern "C" fn on_discon(index: c_uint, kind: c_int, from: u64, handler: u64, _: usize) {
    with_vcpu(index, |vcpu, _| {
        vcpu.on_diversion(Diversion { from, handler, is_exception: kind == EXCEPTION })
    });
}

extern "C" fn on_flush(index: c_uint, register: usize) {
    with_vcpu(index, |vcpu, _| vcpu.on_flush(register));
}

extern "C" fn on_msr(index: c_uint, is_write: usize) {
    with_vcpu(index, |vcpu, tally| vcpu.on_msr(tally, is_write != 0));
}

extern "C" fn on_rdpmc(index: c_uint, length: usize) {
    with_vcpu(index, |vcpu, tally| vcpu.on_rdpmc(tally, length as u64));
}

extern "C" fn on_guest_rdpmc(index: c_uint, length: usize) {
    with_vcpu(index, |vcpu, tally| vcpu.on_guest_rdpmc(tally, length as u64));
}

extern "C" fn on_vmrun(index: c_uint, address: usize) {
    with_vcpu(index, |vcpu, tally| vcpu.on_vmrun(tally, address as u64));
}

extern "C" fn on_vmexit(index: c_uint, _: usize) {
    if let Some(detour) = with_vcpu(index, Vcpu::on_vmexit) {
        // SAFETY: the callback was registered as one that sets the PC. This jumps away, over no
        // destructor.
        unsafe { qemu_plugin_set_pc(detour) }
    }
}

extern "C" fn on_lidt(index: c_uint, info: u32, _: u64, _: usize) {
    // The instruction loads a 16-bit limit, then the base.
    // SAFETY: this is the memory callback that `info` came with.
    let value = unsafe { qemu_plugin_mem_get_value(info) };
    if value.kind == VALUE_U64 {
        with_vcpu(index, |vcpu, _| vcpu.state.idt = value.low);
    }
}

extern "C" fn on_apic_move(index: c_uint, info: u32, address: u64, register: usize) {
    const EXTENDED_LVT: u64 = 0x500;
    const ENTRY: u64 = 0x30;
    const APIC_ESR: u64 = 0x280;
    if address & 0xfff == APIC_ESR && guest::physical(address & !0xfff) == Some(APIC_BASE) {
        // SAFETY: this is the memory callback that `info` came with.
        let loaded = unsafe {
            (!qemu_plugin_mem_is_store(info)).then(|| qemu_plugin_mem_get_value(info).low as u32)
        };
        if let Some(errors) = loaded {
            with_vcpu(index, |vcpu, tally| vcpu.on_error_status(tally, register, errors));
        }
    }
    if address & 0xfff & !ENTRY == EXTENDED_LVT
        && guest::physical(address & !0xfff) == Some(APIC_BASE)
    {
        // SAFETY: this is the memory callback that `info` came with.
        let stored = unsafe {
            qemu_plugin_mem_is_store(info).then(|| qemu_plugin_mem_get_value(info).low as u32)
        };
        with_vcpu(index, |vcpu, tally| {
            vcpu.on_extended_lvt(tally, (address & ENTRY) as usize >> 4, register, stored)
        });
    }
}

fn slot(offset: usize) -> Slot {
    Slot { scoreboard: plugin().scoreboard as Ptr, offset }
}

/// The offset of a mode's amount within a [`ByMode`].
fn mode_offset(user: bool) -> usize {
    if user { offset_of!(ByMode, user) } else { offset_of!(ByMode, kernel) }
}

/// Has an instruction's loads and stores tallied.
///
/// # Safety
/// `instruction` must belong to the block that is being translated.
unsafe fn tally_accesses(instruction: Ptr, bytes: &[u8], user: bool) {
    let tallies: &[(c_int, usize)] = if is_load_op_store(bytes) {
        &[(ON_STORES, LOAD_OP_STORES)]
    } else {
        &[(ON_LOADS, LOADS), (ON_STORES, STORES)]
    };
    for (which, kind) in tallies {
        let tally =
            slot(offset_of!(Tally, accesses) + kind * size_of::<ByMode>() + mode_offset(user));
        // SAFETY: the caller vouches for the handle, and the slot lies within an entry.
        unsafe {
            qemu_plugin_register_vcpu_mem_inline_per_vcpu(instruction, *which, ADD, tally, 1)
        };
    }
}

/// Attaches what one instruction needs.
///
/// # Safety
/// `instruction` must belong to the block that is being translated.
unsafe fn hook(instruction: Ptr, kind: Kind, length: usize, user: bool, in_guest: bool) {
    // SAFETY: the caller vouches for the handle, and each slot lies within an entry.
    unsafe {
        let inline = |operation, offset, value| {
            qemu_plugin_register_vcpu_insn_exec_inline_per_vcpu(
                instruction,
                operation,
                slot(offset),
                value,
            )
        };
        let before = |callback, data| {
            qemu_plugin_register_vcpu_insn_exec_cb(instruction, callback, WRITES_REGISTERS, data)
        };
        let on_access = |callback, data| {
            qemu_plugin_register_vcpu_mem_cb(
                instruction,
                callback,
                NO_REGISTERS,
                LOADS_AND_STORES,
                data,
            )
        };
        let address = qemu_plugin_insn_vaddr(instruction);
        if let Some(branch) = kind.branch() {
            let own = offset_of!(Tally, branches) + branch as usize * size_of::<ByMode>();
            inline(ADD, own + mode_offset(user), 1);
        }
        if in_guest {
            inline(STORE, offset_of!(Tally, begun), Begun::new(address, user, kind.branch()).0);
        }
        match kind {
            Kind::Rdmsr | Kind::Wrmsr if !user => before(on_msr, usize::from(kind == Kind::Wrmsr)),
            Kind::Rdpmc if in_guest => before(on_guest_rdpmc, length),
            // A virtual machine has the CPUID, the IDT and the APIC that its hypervisor gives it.
            _ if in_guest => {}
            Kind::Cpuid => before(on_cpuid, 0),
            Kind::Flush(register) => before(on_flush, register),
            Kind::Rdpmc => before(on_rdpmc, length),
            Kind::Rdtsc if plugin().settings.needs_time_stamps() => before(on_rdtsc, 0),
            // In user mode the rest fault, or are not what they seem.
            _ if user => {}
            Kind::Vmrun => before(on_vmrun, address as usize),
            Kind::Iretq => inline(STORE, offset_of!(Tally, iretq), address),
            Kind::Lidt => on_access(on_lidt, 0),
            Kind::ApicMove(register) => on_access(on_apic_move, register),
            Kind::Plain | Kind::Branch(_) | Kind::Rdmsr | Kind::Wrmsr | Kind::Rdtsc => {}
        }
    }
}

/// # Safety
/// `block` must be the block that QEMU is translating.
unsafe extern "C" fn on_translate(block: Ptr, _: usize) {
    // The privilege level is part of a block's identity, so it is settled here.
    let user = guest::in_user_mode();
    let has_memory_events = plugin().settings.has_memory_events();
    let mut description = plugin().settings.needs_blocks().then(Box::<Code>::default);
    let alarm = slot(offset_of!(Tally, alarm));
    let tallies = [alarm, slot(offset_of!(Tally, user_instructions))];
    // SAFETY: the block and its instructions are valid during this callback, and `bytes` is as long
    // as it is said to be.
    unsafe {
        let count = qemu_plugin_tb_n_insns(block);
        let owner = svm::owner_of(qemu_plugin_tb_vaddr(block));
        let in_guest = owner == Owner::Guest;
        if owner == Owner::HostAfterExit {
            // Hooks run in the order in which they were registered, so this comes before the block
            // is credited.
            qemu_plugin_register_vcpu_tb_exec_cb(block, on_vmexit, WRITES_REGISTERS_AND_PC, 0);
        }
        let (mut run_start, mut previous) = (0, Kind::Plain);
        for index in 0..count {
            let (instruction, mut bytes) = (qemu_plugin_tb_get_insn(block, index), [0; 16]);
            let length = qemu_plugin_insn_data(instruction, bytes.as_mut_ptr(), bytes.len());
            let kind = classify(&bytes[..length]);
            if let Some(description) = &mut description {
                description.append(&bytes[..length]);
            }
            if matches!(previous, Kind::Cpuid | Kind::Rdmsr | Kind::Rdtsc | Kind::ApicMove(_)) {
                qemu_plugin_register_vcpu_insn_exec_cond_cb(
                    instruction,
                    on_follower,
                    WRITES_REGISTERS,
                    IF_AT_LEAST,
                    alarm,
                    DUE,
                    0,
                );
            }
            // Instructions are credited in runs, at the start of each. A run ends where the model
            // is read, so that what is read is not ahead of time. In a virtual machine any
            // instruction may exit.
            if index + 1 == count || kind == Kind::Rdmsr || in_guest {
                let run = (index + 1 - run_start) as u64;
                for tally in &tallies[..1 + usize::from(user)] {
                    match run_start {
                        0 if !in_guest => qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(
                            block, ADD, *tally, run,
                        ),
                        _ => qemu_plugin_register_vcpu_insn_exec_inline_per_vcpu(
                            qemu_plugin_tb_get_insn(block, run_start),
                            ADD,
                            *tally,
                            run,
                        ),
                    }
                }
                run_start = index + 1;
            }
            hook(instruction, kind, length, user, in_guest);
            if has_memory_events {
                tally_accesses(instruction, &bytes[..length], user);
            }
            previous = kind;
        }
        // QEMU does not say when it drops a block, so the description stays.
        let description = description.map_or(0, |description| Box::into_raw(description) as usize);
        qemu_plugin_register_vcpu_tb_exec_cond_cb(
            block,
            on_alarm,
            WRITES_REGISTERS_AND_PC,
            IF_AT_LEAST,
            alarm,
            DUE,
            description,
        );
    }
}

/// Reads the settings that the plugin's options name, and makes sure that they can be met.
fn configure(options: &[String]) -> Result<Plugin, String> {
    let [option] = options else { return Err("it takes one option".into()) };
    let file = option.strip_prefix("settings=").ok_or("its option is settings=FILE")?;
    let text = std::fs::read_to_string(file).map_err(|error| format!("{file}: {error}"))?;
    let settings: PluginSettings =
        serde_json::from_str(&text).map_err(|error| format!("{file}: {error}"))?;
    let shared_thread =
        settings.shared_thread.then(|| Internals::find().ok_or(NO_SHARED_THREAD)).transpose()?;
    Wiring::new(settings.clone()).bus_for(0)?;
    let restored = settings.state_file.as_deref().map(state::load).transpose()?.unwrap_or_default();
    // SAFETY: QEMU lets a plugin make scoreboards while it is being installed.
    let scoreboard = unsafe { qemu_plugin_scoreboard_new(size_of::<Entry>()) } as usize;
    Ok(Plugin {
        scoreboard,
        machine: Mutex::new(Wiring::new(settings.clone())),
        settings,
        restored,
        shared_thread,
    })
}

#[unsafe(export_name = "qemu_plugin_version")]
static VERSION: c_int = API_VERSION;

/// # Safety
/// QEMU calls this once, with `argc` C strings in `argv`.
#[unsafe(no_mangle)]
unsafe extern "C" fn qemu_plugin_install(
    id: u64,
    _info: Ptr,
    argc: c_int,
    argv: *const *const c_char,
) -> c_int {
    // SAFETY: the caller vouches for the strings.
    let option = |index| unsafe { CStr::from_ptr(*argv.add(index)) }.to_string_lossy().into_owned();
    let options: Vec<String> = (0..argc as usize).map(option).collect();
    match configure(&options) {
        Ok(configured) => PLUGIN.get_or_init(|| configured),
        Err(error) => {
            eprintln!("pmucheck's PMU model: {error}");
            return 1;
        }
    };
    // SAFETY: the id is the one that QEMU has just given us.
    unsafe {
        qemu_plugin_register_vcpu_init_cb(id, on_creation, 0);
        if let Some(arch) = plugin().settings.watched {
            watcher::install(id, arch, plugin().settings.trace);
            return 0;
        }
        qemu_plugin_register_atexit_cb(id, on_exit, 0);
        qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate, 0);
        if plugin().settings.needs_blocks() {
            qemu_plugin_register_vcpu_discon_cb(id, INTERRUPT | EXCEPTION, on_discon, 0);
        }
    }
    0
}
