//! KVM's virtual PMU, tested from the host. Each row makes a virtual machine of its own, and tells
//! its guest what to do.

#[cfg(target_arch = "x86_64")]
mod amd;
mod arm;
mod parameters;
mod support;

harness::suite!(is_kvm_host: true);
