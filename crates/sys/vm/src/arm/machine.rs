//! KVM's ioctls for an Arm machine.

use crate::call::named;
use crate::memory::give_memory;
use anyhow::{Result, bail};
use event::Errno;
use kvm_bindings::{
    KVM_ARM_DEV_PMU, KVM_ARM_VCPU_PMU_V3, KVM_ARM_VCPU_PMU_V3_CTRL, KVM_CAP_ARM_PMU_V3,
    kvm_device_attr, kvm_vcpu_init,
};
use kvm_ioctls::{Kvm, VcpuExit, VcpuFd};
use vm_memory::{Bytes, GuestAddress};

/// Whether KVM can give a guest a PMU.
pub fn has_pmu() -> event::Result<bool> {
    Ok(named("opening /dev/kvm", Kvm::new())?.check_extension_raw(KVM_CAP_ARM_PMU_V3.into()) > 0)
}

/// A machine's only vCPU, which keeps the machine alive.
#[derive(Debug)]
pub struct Vcpu(VcpuFd);

impl Vcpu {
    pub fn new(memory_bytes: usize, image: &[u8], with_pmu: bool) -> Result<Self> {
        // The least that KVM takes. The default of 40 is more than some processors have, and slow
        // to tear down.
        const ADDRESS_BITS: u32 = 32;
        let kvm = named("opening /dev/kvm", Kvm::new())?;
        let vm = named("KVM_CREATE_VM", kvm.create_vm_with_ipa_size(ADDRESS_BITS))?;
        give_memory(&vm, memory_bytes)?.write_slice(image, GuestAddress(0))?;
        let vcpu = named("KVM_CREATE_VCPU", vm.create_vcpu(0))?;
        let mut init = kvm_vcpu_init::default();
        named("KVM_ARM_PREFERRED_TARGET", vm.get_preferred_target(&mut init))?;
        init.features[0] |= u32::from(with_pmu) << KVM_ARM_VCPU_PMU_V3;
        named("KVM_ARM_VCPU_INIT", vcpu.vcpu_init(&init))?;
        Ok(Self(vcpu))
    }

    pub fn get(&self, id: u64) -> event::Result<u64> {
        let mut bytes = [0; size_of::<u64>()];
        named("KVM_GET_ONE_REG", self.0.get_one_reg(id, &mut bytes))?;
        Ok(u64::from_ne_bytes(bytes))
    }

    pub fn set(&self, id: u64, value: u64) -> event::Result<()> {
        named("KVM_SET_ONE_REG", self.0.set_one_reg(id, &value.to_ne_bytes())).map(drop)
    }

    /// Sets an attribute of the PMU. KVM only reads `argument`, and none is longer.
    pub fn control(&self, attr: u64, argument: u64) -> event::Result<()> {
        let bytes = argument.to_le_bytes();
        let request = kvm_device_attr {
            group: KVM_ARM_VCPU_PMU_V3_CTRL,
            attr,
            addr: bytes.as_ptr() as u64,
            flags: 0,
        };
        named("KVM_SET_DEVICE_ATTR", self.0.set_device_attr(&request))
    }

    /// Runs until the guest stores to an address that is not memory, and gives that.
    pub fn run(&mut self) -> Result<u64> {
        let address = loop {
            match named("KVM_RUN", self.0.run()) {
                Ok(VcpuExit::MmioWrite(address, _)) => break address,
                Ok(exit) => bail!("the guest stopped with the exit {exit:?}"),
                // KVM also says this whenever the overflow line changes.
                Err(error) if error.errno == Errno::EINTR => {}
                Err(error) => return Err(error.into()),
            }
        };
        // KVM retires the store only in the next KVM_RUN, which must come before the registers are
        // changed.
        self.0.set_kvm_immediate_exit(1);
        let _ = self.0.run();
        self.0.set_kvm_immediate_exit(0);
        Ok(address)
    }

    pub fn overflow_line(&mut self) -> bool {
        // SAFETY: both members of the union are plain numbers.
        let lines = unsafe { self.0.get_kvm_run().s.regs.device_irq_level };
        lines & u64::from(KVM_ARM_DEV_PMU) != 0
    }
}
