use crate::abi::{flag, kind};

/// A `perf_event_attr`. Unlike the C struct it can have any size, and a stray byte anywhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attr {
    /// The PMU's type number.
    pub kind: u32,
    /// The size that the kernel is told.
    pub size: u32,
    /// The event.
    pub config: u64,
    /// `sample_period`, or with [`flag::FREQ`] `sample_freq`.
    pub period: u64,
    /// See [`crate::abi::sample`].
    pub sample_type: u64,
    /// See [`crate::abi::format`].
    pub read_format: u64,
    /// See [`crate::abi::flag`].
    pub flags: u64,
    /// `wakeup_events`, or with [`flag::WATERMARK`] `wakeup_watermark`.
    pub wakeup: u32,
    /// See [`crate::abi::breakpoint`].
    pub bp_type: u32,
    /// Also a breakpoint's address.
    pub config1: u64,
    /// Also a breakpoint's length.
    pub config2: u64,
    /// See [`crate::abi::branch`].
    pub branch_sample_type: u64,
    /// The mask of user registers to sample.
    pub regs_user: u64,
    /// Bytes of user stack to sample.
    pub stack_user: u32,
    /// The clock, with [`flag::USE_CLOCKID`].
    pub clockid: i32,
    /// The mask of interrupt-time registers to sample.
    pub regs_intr: u64,
    /// The bytes of AUX data that cause a wake-up.
    pub aux_watermark: u32,
    /// What a SIGTRAP carries.
    pub sig_data: u64,
    /// The longest call chain.
    pub max_stack: u16,
    /// The offset of a byte to set to 1, whichever field it lies in.
    pub stray_byte: Option<usize>,
}

macro_rules! setters {
    ($($field:ident: $type:ty,)*) => {$(
        #[doc = concat!("Sets `", stringify!($field), "`.")]
        pub const fn $field(self, $field: $type) -> Self {
            Self { $field, ..self }
        }
    )*};
}

impl Attr {
    /// The size that holds every named field but `sig_data`, `PERF_ATTR_SIZE_VER5`.
    pub const SIZE: u32 = 112;
    /// The size that holds that too, `PERF_ATTR_SIZE_VER7`.
    pub const LARGEST_SIZE: u32 = 128;

    /// An event with every other field zero: it starts enabled and excludes nothing.
    pub fn new(kind: u32, config: u64) -> Self {
        Self { kind, config, size: Self::SIZE, ..Self::default() }
    }

    /// A generic hardware event.
    pub fn hardware(config: u64) -> Self {
        Self::new(kind::HARDWARE, config)
    }

    /// A software event.
    pub fn software(config: u64) -> Self {
        Self::new(kind::SOFTWARE, config)
    }

    /// An event of the core PMU, by its own code.
    pub fn raw(config: u64) -> Self {
        Self::new(kind::RAW, config)
    }

    setters! {
        size: u32,
        config: u64,
        period: u64,
        read_format: u64,
        wakeup: u32,
        bp_type: u32,
        config1: u64,
        config2: u64,
        branch_sample_type: u64,
        regs_user: u64,
        stack_user: u32,
        regs_intr: u64,
        max_stack: u16,
    }

    /// Sets `sig_data`, and a size that holds it.
    pub const fn sig_data(self, sig_data: u64) -> Self {
        Self { sig_data, size: Self::LARGEST_SIZE, ..self }
    }

    /// The smaller of the two sizes that holds all that is set.
    pub fn needed_size(&self) -> u32 {
        if self.sig_data == 0 { Self::SIZE } else { Self::LARGEST_SIZE }
    }

    /// Whether any of `flags` is set.
    pub const fn has(&self, flags: u64) -> bool {
        self.flags & flags != 0
    }

    /// Whether samples have any of `fields`.
    pub const fn samples(&self, fields: u64) -> bool {
        self.sample_type & fields != 0
    }

    /// The value of `precise_ip`.
    pub const fn precise_ip(&self) -> u64 {
        (self.flags / flag::precise_ip(1)) & 3
    }

    /// Adds flags.
    pub const fn with(self, flags: u64) -> Self {
        Self { flags: self.flags | flags, ..self }
    }

    /// Removes flags.
    pub const fn without(self, flags: u64) -> Self {
        Self { flags: self.flags & !flags, ..self }
    }

    /// Adds fields to each sample.
    pub const fn sample(self, fields: u64) -> Self {
        Self { sample_type: self.sample_type | fields, ..self }
    }

    /// Asks for `hertz` samples a second.
    pub const fn frequency(self, hertz: u64) -> Self {
        self.period(hertz).with(flag::FREQ)
    }

    /// Stamps records with this clock.
    pub const fn clock(self, clockid: i32) -> Self {
        Self { clockid, ..self }.with(flag::USE_CLOCKID)
    }

    /// Sets the byte at `offset`, and grows the size to the word that holds it.
    pub fn stray_byte(self, offset: usize) -> Self {
        let size = self.size.max((offset + 1).next_multiple_of(8) as u32);
        Self { stray_byte: Some(offset), size, ..self }
    }

    /// The named fields as the kernel reads them.
    pub fn named_bytes(self) -> [u8; Self::LARGEST_SIZE as usize] {
        // Big-endian ABIs allocate bit fields from the top of the word.
        let flags =
            if cfg!(target_endian = "big") { self.flags.reverse_bits() } else { self.flags };
        let fields = [
            &self.kind.to_ne_bytes()[..],
            &self.size.to_ne_bytes(),
            &self.config.to_ne_bytes(),
            &self.period.to_ne_bytes(),
            &self.sample_type.to_ne_bytes(),
            &self.read_format.to_ne_bytes(),
            &flags.to_ne_bytes(),
            &self.wakeup.to_ne_bytes(),
            &self.bp_type.to_ne_bytes(),
            &self.config1.to_ne_bytes(),
            &self.config2.to_ne_bytes(),
            &self.branch_sample_type.to_ne_bytes(),
            &self.regs_user.to_ne_bytes(),
            &self.stack_user.to_ne_bytes(),
            &self.clockid.to_ne_bytes(),
            &self.regs_intr.to_ne_bytes(),
            &self.aux_watermark.to_ne_bytes(),
            &self.max_stack.to_ne_bytes(),
            // Two reserved bytes, `aux_sample_size` and `aux_action`.
            &[0; 10],
            &self.sig_data.to_ne_bytes(),
        ];
        let (mut bytes, mut at) = ([0; Self::LARGEST_SIZE as usize], 0);
        for field in fields {
            bytes[at..at + field.len()].copy_from_slice(field);
            at += field.len();
        }
        bytes
    }

    /// The bytes that the kernel reads: never fewer than `size` says.
    pub fn to_bytes(self) -> Vec<u8> {
        let mut bytes = self.named_bytes().to_vec();
        bytes.resize(self.size.max(Self::LARGEST_SIZE) as usize, 0);
        if let Some(byte) = self.stray_byte.and_then(|offset| bytes.get_mut(offset)) {
            *byte = 1;
        }
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use perf_event_open_sys::bindings::perf_event_attr;

    #[test]
    #[allow(unsafe_code)]
    fn fields_land_where_the_kernels_struct_has_them() {
        let attr = Attr::raw(1)
            .size(size_of::<perf_event_attr>() as u32)
            .sample(2)
            .read_format(3)
            .bp_type(4);
        let attr = attr
            .branch_sample_type(5)
            .regs_user(6)
            .stack_user(7)
            .clock(8)
            .regs_intr(9)
            .max_stack(10);
        let bytes =
            attr.sig_data(11).size(attr.size).with(flag::SIGTRAP | flag::precise_ip(2)).to_bytes();
        // SAFETY: the buffer is as long as the struct, for which every bit pattern is valid.
        let c = unsafe { bytes.as_ptr().cast::<perf_event_attr>().read_unaligned() };
        assert_eq!(
            (c.type_, c.config, c.sample_type, c.read_format, c.bp_type),
            (kind::RAW, 1, 2, 3, 4)
        );
        assert_eq!((c.branch_sample_type, c.sample_regs_user, c.sample_stack_user), (5, 6, 7));
        assert_eq!((c.clockid, c.sample_regs_intr, c.sample_max_stack), (8, 9, 10));
        assert_eq!(c.sig_data, 11);
        assert_eq!((c.sigtrap(), c.precise_ip(), c.use_clockid(), c.disabled()), (1, 2, 1, 0));
    }

    #[test]
    fn a_stray_byte_lies_within_the_size() {
        let bytes = Attr::raw(0).stray_byte(128).to_bytes();
        assert_eq!((bytes.len(), bytes[128]), (136, 1));
    }
}
