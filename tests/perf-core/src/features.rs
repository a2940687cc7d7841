//! One probe for each extension of the interface.

use crate::support::extensions::{BUILD_IDS, DEFERRED, THREADS_ONLY, TRAPS};
use crate::support::rig::dummy;
use harness::prelude::*;

/// Offsets of fields that [`Attr`] does not name.
const AUX_ACTION: usize = 116;
const CONFIG3: usize = 128;
const CONFIG4: usize = 136;

/// The kernel knows each extension of `perf_event_attr`.
#[pmu_case(own_task)]
#[test_case(dummy().read_format(format::LOST) => Accepted.since("lost-samples", Refused(EINVAL)); "lost samples")]
#[test_case(dummy().with(flag::INHERIT).sample(sample::READ | sample::TID) => Accepted.since("inherit-sample-read", Refused(EINVAL)); "inherit sample read")]
#[test_case(dummy().stray_byte(CONFIG3) => Accepted.since("config3", Refused(E2BIG)); "config3")]
#[test_case(dummy().stray_byte(CONFIG4) => Accepted.since("config4", Refused(E2BIG)); "config4")]
#[test_case(dummy().sample(sample::CALLCHAIN).with(DEFERRED) => Accepted.since("deferred-unwind", Refused(EINVAL)); "deferred unwind")]
#[test_case(dummy().sample(sample::DATA_PAGE_SIZE) => Accepted.since("data-page-size", Refused(EINVAL)); "data page size")]
#[test_case(dummy().sample(sample::CODE_PAGE_SIZE) => Accepted.since("code-page-size", Refused(EINVAL)); "code page size")]
#[test_case(dummy().sample(sample::WEIGHT_STRUCT) => Accepted.since("weight-struct", Refused(EINVAL)); "weight struct")]
#[test_case(dummy().with(BUILD_IDS) => Accepted.since("mmap-build-id", Refused(EINVAL)); "mmap build id")]
#[test_case(dummy().with(THREADS_ONLY) => Accepted.since("inherit-thread", Refused(EINVAL)); "inherit thread")]
#[test_case(dummy().with(flag::REMOVE_ON_EXEC) => Accepted.since("remove-on-exec", Refused(EINVAL)); "remove on exec")]
#[test_case(dummy().period(1).with(TRAPS) => Accepted.since("sigtrap", Refused(EINVAL)); "sigtrap")]
#[test_case(dummy().config(software::CGROUP_SWITCHES) => Accepted.since("cgroup-switches", Refused(ENOENT)); "cgroup switches")]
fn extension(attr: Attr) -> Result<Answer> {
    open_beside(dummy(), attr, Target::SELF)
}

fn little_endian(_: &Host) -> Gate {
    require(
        cfg!(target_endian = "little"),
        "the row sets a bit field by its little-endian place",
        use_the_lab("no-pmu"),
    )
}

/// `aux_start_paused` is no longer a reserved bit, so it gets as far as the software PMU, which has
/// no AUX area.
#[pmu_case(own_task, little_endian)]
#[test_case(=> Refused(EOPNOTSUPP).since("aux-action", Refused(EINVAL)))]
fn aux_start_paused() -> Result<Answer> {
    let attr = dummy().stray_byte(AUX_ACTION);
    open_beside(dummy().size(attr.size), attr, Target::SELF)
}
