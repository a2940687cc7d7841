//! The requirements of the rows that use an extension of the interface.

use crate::support::rig::dummy;
use harness::prelude::*;

pub const THREADS_ONLY: u64 = flag::INHERIT | flag::INHERIT_THREAD;
pub const TRAPS: u64 = flag::REMOVE_ON_EXEC | flag::SIGTRAP;
pub const DEFERRED: u64 =
    flag::DEFER_CALLCHAIN | flag::DEFER_OUTPUT | flag::EXCLUDE_CALLCHAIN_KERNEL;
pub const BUILD_IDS: u64 = flag::MMAP2 | flag::BUILD_ID;

macro_rules! requirements {
    ($($name:ident: $key:literal, $probe:expr;)*) => {$(
        #[doc = concat!("The kernel has `", $key, "`.")]
        pub fn $name(host: &Host) -> Gate {
            feature(host, harness::fix!($key), $probe)
        }
    )*};
}

requirements! {
    lost_samples: "lost-samples", dummy().read_format(format::LOST);
    inherit_sample_read: "inherit-sample-read", dummy().with(flag::INHERIT).sample(sample::READ | sample::TID);
    data_page_size: "data-page-size", dummy().sample(sample::DATA_PAGE_SIZE);
    code_page_size: "code-page-size", dummy().sample(sample::CODE_PAGE_SIZE);
    weight_struct: "weight-struct", dummy().sample(sample::WEIGHT_STRUCT);
    mmap_build_id: "mmap-build-id", dummy().with(BUILD_IDS);
    inherit_thread: "inherit-thread", dummy().with(THREADS_ONLY);
    remove_on_exec: "remove-on-exec", dummy().with(flag::REMOVE_ON_EXEC);
    deferred_unwind: "deferred-unwind", dummy().sample(sample::CALLCHAIN).with(DEFERRED);
    cgroup_switches: "cgroup-switches", dummy().config(software::CGROUP_SWITCHES);
    sigtrap: "sigtrap", dummy().period(1).with(TRAPS);
}
