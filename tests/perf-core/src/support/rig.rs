//! The events and the exact workloads that the tables share.

use harness::prelude::*;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::wait::waitpid;
use nix::sys::{prctl, ptrace};
use nix::unistd::Pid;
use os::process;
use os::process::{Child, Ending, Link};
use ring::{Body, Record, Ring, Sample};
use std::ffi::CString;
use std::time::Duration;
use workload::Pages;

/// How long a row waits for another process.
pub const TIMEOUT: Duration = Duration::from_secs(10);

/// What any user may measure.
pub const USER_ONLY: u64 = flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV;

/// The size of the record that [`rename`] causes. It divides no ring evenly, so some records wrap.
pub const RENAME_BYTES: usize = 24;

/// The mask of the instruction pointer: `PERF_REG_X86_IP`, or `PERF_REG_POWERPC_NIP` and
/// `PERF_REG_ARM64_PC`.
pub const IP_REGISTER: u64 = if cfg!(target_arch = "x86_64") { 1 << 8 } else { 1 << 32 };

/// `PERF_CONTEXT_USER`, which precedes the user part of a call chain.
pub const USER_CONTEXT: u64 = -512i64 as u64;

/// A disabled event that counts nothing.
pub fn dummy() -> Attr {
    Attr::software(software::DUMMY).with(USER_ONLY | flag::DISABLED)
}

/// An enabled event that writes only the side-band records that `flags` ask for.
pub fn tracker(flags: u64) -> Attr {
    dummy().without(flag::DISABLED).with(flags)
}

/// A disabled counter of page faults.
pub fn faults() -> Attr {
    dummy().config(software::PAGE_FAULTS)
}

/// A disabled event that samples the address of every page fault.
pub fn fault_sampler() -> Attr {
    faults().period(1).sample(sample::ADDR)
}

/// Takes exactly `count` page faults with `event` enabled, one on each of the pages returned.
pub fn fault(event: &Event, count: usize) -> Result<Pages> {
    #[inline(never)]
    fn window(event: &Event, pages: &Pages) -> Result<()> {
        Ok(event.during(|| pages.touch(0..pages.count()))?)
    }
    let (spare, spare_page, pages) =
        (dummy().open(Target::SELF)?, Pages::new(1)?, Pages::new(count)?);
    // A freshly forked process also faults on its own code and stack, so the same path runs on a
    // spare event first.
    window(&spare, &spare_page)?;
    window(event, &pages)?;
    Ok(pages)
}

/// Takes at least `count` page faults.
pub fn touch_fresh_pages(count: usize) -> Result<()> {
    Pages::new(count)?.touch(0..count);
    Ok(())
}

/// Gives this thread each of `numbers` as its name: one COMM record apiece, and no page faults to
/// speak of.
pub fn rename(numbers: impl IntoIterator<Item = usize>) -> Result<()> {
    numbers
        .into_iter()
        .try_for_each(|number| Ok(prctl::set_name(&CString::new(number.to_string())?)?))
}

/// The numbers that [`rename`] left in `records`, which must hold nothing else.
pub fn names(records: &[Record]) -> Result<Vec<usize>> {
    let number = |record: &Record| match &record.body {
        Body::Comm { name, .. } => {
            name.parse().with_context(|| format!("the name {name:?} was never set"))
        }
        other => bail!("{other:?} is not a COMM record"),
    };
    records.iter().map(number).collect()
}

/// A child that does `work` once [`release`] lets it, so that events can be attached first.
///
/// Until then it may still be starting up, at any moment. [`stop_with_ptrace`] keeps it quite
/// still.
pub fn held_child(work: impl FnOnce() -> Result<()>) -> Result<Child> {
    let body = |link: &mut Link| match link.hear().map_err(Error::from).and_then(|_| work()) {
        Ok(()) => 0,
        Err(error) => link.send(to_relay(&error).as_bytes()).map_or(2, |()| 1),
    };
    Ok(Child::fork(TIMEOUT, body)?)
}

/// Lets a [`held_child`] run to its end.
pub fn release(child: &mut Child) -> Result<()> {
    child.link.tell(0)?;
    match child.link.receive() {
        Ok(complaint) => return Err(relayed(&complaint)),
        Err(process::Error::Gone) => {}
        Err(error) => return Err(error.into()),
    }
    let ending = child.finish()?;
    ensure!(ending == Ending::Exited(0), "the child ended with {ending:?}");
    Ok(())
}

/// Attaches to a child as a debugger does, and waits until it has stopped.
pub fn stop_with_ptrace(child: &Child) -> Result<Pid> {
    let pid = Pid::from_raw(child.pid());
    ptrace::attach(pid)
        .map_err(|errno| inconclusive(format!("ptrace is not allowed here ({errno})")))?;
    waitpid(pid, None)?;
    Ok(pid)
}

/// Pins the row, and gives its own task on its own CPU.
pub fn pinned_self() -> Result<Target> {
    Ok(Target { pid: 0, cpu: pin()? as i32 })
}

/// The suite knows how this architecture numbers its registers.
pub fn known_registers(host: &Host) -> Gate {
    procfs(host)?;
    let cause = "the suite knows the sampled registers of x86, POWER and 64-bit Arm only";
    require(
        host.cpu.is_x86() || host.cpu.vendor() == Vendor::Power || arm64(host).is_ok(),
        cause,
        use_the_lab("zen4"),
    )
}

/// Which of the faults of [`fault`] was at `address`, counting from 1.
pub fn ordinal(pages: &Pages, address: u64) -> Result<usize> {
    let page = (0..pages.count()).find(|page| pages.address(*page) == address);
    Ok(page.with_context(|| format!("{address:#x} is not an address that the row wrote to"))? + 1)
}

/// Sleeps until the task has really left the CPU.
pub fn leave_the_cpu() -> Result<()> {
    let sleeps =
        || getrusage(UsageWho::RUSAGE_THREAD).map(|usage| usage.voluntary_context_switches());
    let before = sleeps()?;
    while sleeps()? == before {
        std::thread::sleep(Duration::from_micros(200));
    }
    Ok(())
}

/// The answer to `attempt`, given the highest frequency allowed, which the kernel may lower at any
/// moment.
pub fn at_rate_limit(attempt: impl FnOnce(u64) -> Result<Answer>) -> Result<Answer> {
    let limit = || sysctl("perf_event_max_sample_rate");
    let before = limit()?;
    let answer = attempt(before as u64)?;
    if limit()? == before {
        Ok(answer)
    } else {
        Err(inconclusive("perf_event_max_sample_rate changed meanwhile"))
    }
}

/// Which of twelve faults `event` samples, counting from 1.
pub fn sampled_faults(event: &Event) -> Result<Vec<usize>> {
    let mut ring = Ring::map(event)?;
    let pages = fault(event, 12)?;
    ring.samples()?.iter().map(|sample| ordinal(&pages, sample.addr.unwrap_or(0))).collect()
}

/// A disabled counter of context switches, which happen in the kernel.
pub fn switches() -> Attr {
    dummy().config(software::CONTEXT_SWITCHES).without(USER_ONLY)
}

/// The row's process and thread, as records name them.
pub fn own_ids() -> ring::Ids {
    (std::process::id(), nix::unistd::gettid().as_raw() as u32)
}

/// Drains a ring that other tasks write to as well, and may have filled.
pub fn drain_shared(ring: &mut Ring) -> Result<Vec<Record>> {
    if ring.is_nearly_full() {
        disturbed("other tasks filled the ring");
    }
    Ok(ring.drain()?)
}

/// What the records say, without their headers.
pub fn fields_of(records: Vec<Record>) -> Vec<Body> {
    records.into_iter().map(|record| record.body).collect()
}

/// How many of `samples` are of faults on `pages`.
pub fn hits(samples: &[Sample], pages: &Pages) -> usize {
    samples
        .iter()
        .filter(|sample| sample.addr.is_some_and(|address| pages.contains(address)))
        .count()
}

/// Runs `work` on a second thread.
pub fn on_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let thread = std::thread::Builder::new().spawn(work).context("starting a thread")?;
    thread.join().ok().context("the thread panicked")?
}

/// Replaces the process with this program, which then does nothing.
pub fn exec_harmlessly() -> Error {
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};
    Command::new("/proc/self/exe")
        .arg("--help")
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .exec()
        .into()
}

/// A usable CPU other than `here`.
pub fn another_cpu(here: usize) -> Result<usize> {
    host::current()
        .usable_cpus()
        .into_iter()
        .find(|cpu| *cpu != here)
        .context("there is no second CPU")
}

/// Whether the row sees every task, under the number that the kernel has for it.
pub fn first_pid_namespace(host: &Host) -> Gate {
    let sees_kernel_threads =
        !host.is_live || host.read("proc/2/comm").as_deref() == Some("kthreadd");
    require(
        sees_kernel_threads,
        "the row is in a pid namespace, or procfs hides other tasks",
        "run outside the container",
    )
}
