//! The kernel's constants, typed as the fields that hold them.

use perf_event_open_sys::bindings;

/// Constants, with the kernel's names.
pub type Names = &'static [(&'static str, u64)];

macro_rules! constants {
    ($type:ty: $($name:ident = $kernel_name:ident,)*) => {$(
        #[doc = concat!("`", stringify!($kernel_name), "`")]
        pub const $name: $type = super::bindings::$kernel_name as $type;
    )*
        /// All of these.
        pub const NAMES: super::Names = &[$((stringify!($kernel_name), $name as u64)),*];
    };
}

macro_rules! bits {
    ($($name:ident = $bit:literal,)*) => {$(
        #[doc = concat!("Bit ", stringify!($bit), ".")]
        pub const $name: u64 = 1 << $bit;
    )*
        /// All of these.
        pub const NAMES: super::Names = &[$((stringify!($name), $name)),*];
    };
}

/// The PMU types that have a fixed number.
pub mod kind {
    constants! { u32:
        HARDWARE = PERF_TYPE_HARDWARE,
        SOFTWARE = PERF_TYPE_SOFTWARE,
        TRACEPOINT = PERF_TYPE_TRACEPOINT,
        CACHE = PERF_TYPE_HW_CACHE,
        RAW = PERF_TYPE_RAW,
        BREAKPOINT = PERF_TYPE_BREAKPOINT,
    }
}

/// Generic hardware events.
pub mod hardware {
    constants! { u64:
        CYCLES = PERF_COUNT_HW_CPU_CYCLES,
        INSTRUCTIONS = PERF_COUNT_HW_INSTRUCTIONS,
        CACHE_REFERENCES = PERF_COUNT_HW_CACHE_REFERENCES,
        CACHE_MISSES = PERF_COUNT_HW_CACHE_MISSES,
        BRANCHES = PERF_COUNT_HW_BRANCH_INSTRUCTIONS,
        BRANCH_MISSES = PERF_COUNT_HW_BRANCH_MISSES,
        BUS_CYCLES = PERF_COUNT_HW_BUS_CYCLES,
        STALLED_FRONTEND = PERF_COUNT_HW_STALLED_CYCLES_FRONTEND,
        STALLED_BACKEND = PERF_COUNT_HW_STALLED_CYCLES_BACKEND,
        REF_CYCLES = PERF_COUNT_HW_REF_CPU_CYCLES,
    }
}

/// Software events.
pub mod software {
    constants! { u64:
        CPU_CLOCK = PERF_COUNT_SW_CPU_CLOCK,
        TASK_CLOCK = PERF_COUNT_SW_TASK_CLOCK,
        PAGE_FAULTS = PERF_COUNT_SW_PAGE_FAULTS,
        CONTEXT_SWITCHES = PERF_COUNT_SW_CONTEXT_SWITCHES,
        MIGRATIONS = PERF_COUNT_SW_CPU_MIGRATIONS,
        MINOR_FAULTS = PERF_COUNT_SW_PAGE_FAULTS_MIN,
        MAJOR_FAULTS = PERF_COUNT_SW_PAGE_FAULTS_MAJ,
        ALIGNMENT_FAULTS = PERF_COUNT_SW_ALIGNMENT_FAULTS,
        EMULATION_FAULTS = PERF_COUNT_SW_EMULATION_FAULTS,
        DUMMY = PERF_COUNT_SW_DUMMY,
        BPF_OUTPUT = PERF_COUNT_SW_BPF_OUTPUT,
        CGROUP_SWITCHES = PERF_COUNT_SW_CGROUP_SWITCHES,
    }
}

/// Kinds of access that a breakpoint watches.
pub mod breakpoint {
    constants! { u32:
        EMPTY = HW_BREAKPOINT_EMPTY,
        READ = HW_BREAKPOINT_R,
        WRITE = HW_BREAKPOINT_W,
        READ_WRITE = HW_BREAKPOINT_RW,
        EXECUTE = HW_BREAKPOINT_X,
    }
}

/// The bit fields of `perf_event_attr`, numbered in the order of their declaration.
pub mod flag {
    bits! {
        DISABLED = 0,
        INHERIT = 1,
        PINNED = 2,
        EXCLUSIVE = 3,
        EXCLUDE_USER = 4,
        EXCLUDE_KERNEL = 5,
        EXCLUDE_HV = 6,
        EXCLUDE_IDLE = 7,
        MMAP = 8,
        COMM = 9,
        FREQ = 10,
        INHERIT_STAT = 11,
        ENABLE_ON_EXEC = 12,
        TASK = 13,
        WATERMARK = 14,
        MMAP_DATA = 17,
        SAMPLE_ID_ALL = 18,
        EXCLUDE_HOST = 19,
        EXCLUDE_GUEST = 20,
        EXCLUDE_CALLCHAIN_KERNEL = 21,
        EXCLUDE_CALLCHAIN_USER = 22,
        MMAP2 = 23,
        COMM_EXEC = 24,
        USE_CLOCKID = 25,
        CONTEXT_SWITCH = 26,
        WRITE_BACKWARD = 27,
        NAMESPACES = 28,
        KSYMBOL = 29,
        BPF_EVENT = 30,
        AUX_OUTPUT = 31,
        CGROUP = 32,
        TEXT_POKE = 33,
        BUILD_ID = 34,
        INHERIT_THREAD = 35,
        REMOVE_ON_EXEC = 36,
        SIGTRAP = 37,
        DEFER_CALLCHAIN = 38,
        DEFER_OUTPUT = 39,
    }

    /// The two-bit `precise_ip` field set to `level`.
    pub const fn precise_ip(level: u64) -> u64 {
        level << 15
    }
}

/// Bits of `sample_type`.
pub mod sample {
    constants! { u64:
        IP = PERF_SAMPLE_IP,
        TID = PERF_SAMPLE_TID,
        TIME = PERF_SAMPLE_TIME,
        ADDR = PERF_SAMPLE_ADDR,
        READ = PERF_SAMPLE_READ,
        CALLCHAIN = PERF_SAMPLE_CALLCHAIN,
        ID = PERF_SAMPLE_ID,
        CPU = PERF_SAMPLE_CPU,
        PERIOD = PERF_SAMPLE_PERIOD,
        STREAM_ID = PERF_SAMPLE_STREAM_ID,
        RAW = PERF_SAMPLE_RAW,
        BRANCH_STACK = PERF_SAMPLE_BRANCH_STACK,
        REGS_USER = PERF_SAMPLE_REGS_USER,
        STACK_USER = PERF_SAMPLE_STACK_USER,
        WEIGHT = PERF_SAMPLE_WEIGHT,
        DATA_SRC = PERF_SAMPLE_DATA_SRC,
        IDENTIFIER = PERF_SAMPLE_IDENTIFIER,
        TRANSACTION = PERF_SAMPLE_TRANSACTION,
        REGS_INTR = PERF_SAMPLE_REGS_INTR,
        PHYS_ADDR = PERF_SAMPLE_PHYS_ADDR,
        CGROUP = PERF_SAMPLE_CGROUP,
        DATA_PAGE_SIZE = PERF_SAMPLE_DATA_PAGE_SIZE,
        CODE_PAGE_SIZE = PERF_SAMPLE_CODE_PAGE_SIZE,
        WEIGHT_STRUCT = PERF_SAMPLE_WEIGHT_STRUCT,
    }
}

/// Bits of `read_format`.
pub mod format {
    constants! { u64:
        ENABLED = PERF_FORMAT_TOTAL_TIME_ENABLED,
        RUNNING = PERF_FORMAT_TOTAL_TIME_RUNNING,
        ID = PERF_FORMAT_ID,
        GROUP = PERF_FORMAT_GROUP,
        LOST = PERF_FORMAT_LOST,
    }

    /// Both times.
    pub const TIMES: u64 = ENABLED | RUNNING;
}

/// Bits of `branch_sample_type`.
pub mod branch {
    constants! { u64:
        USER = PERF_SAMPLE_BRANCH_USER,
        KERNEL = PERF_SAMPLE_BRANCH_KERNEL,
        HV = PERF_SAMPLE_BRANCH_HV,
        ANY = PERF_SAMPLE_BRANCH_ANY,
        ANY_CALL = PERF_SAMPLE_BRANCH_ANY_CALL,
        ANY_RETURN = PERF_SAMPLE_BRANCH_ANY_RETURN,
        IND_CALL = PERF_SAMPLE_BRANCH_IND_CALL,
        ABORT_TX = PERF_SAMPLE_BRANCH_ABORT_TX,
        COND = PERF_SAMPLE_BRANCH_COND,
        CALL_STACK = PERF_SAMPLE_BRANCH_CALL_STACK,
        NO_FLAGS = PERF_SAMPLE_BRANCH_NO_FLAGS,
        NO_CYCLES = PERF_SAMPLE_BRANCH_NO_CYCLES,
        TYPE_SAVE = PERF_SAMPLE_BRANCH_TYPE_SAVE,
        IND_JUMP = PERF_SAMPLE_BRANCH_IND_JUMP,
        CALL = PERF_SAMPLE_BRANCH_CALL,
        HW_INDEX = PERF_SAMPLE_BRANCH_HW_INDEX,
        PRIV_SAVE = PERF_SAMPLE_BRANCH_PRIV_SAVE,
        COUNTERS = PERF_SAMPLE_BRANCH_COUNTERS,
    }
}

/// The system call's own flags.
pub mod open {
    constants! { u64:
        NO_GROUP = PERF_FLAG_FD_NO_GROUP,
        OUTPUT = PERF_FLAG_FD_OUTPUT,
        PID_CGROUP = PERF_FLAG_PID_CGROUP,
        CLOEXEC = PERF_FLAG_FD_CLOEXEC,
    }
}

/// Record types.
pub mod record {
    constants! { u32:
        MMAP = PERF_RECORD_MMAP,
        LOST = PERF_RECORD_LOST,
        COMM = PERF_RECORD_COMM,
        EXIT = PERF_RECORD_EXIT,
        THROTTLE = PERF_RECORD_THROTTLE,
        UNTHROTTLE = PERF_RECORD_UNTHROTTLE,
        FORK = PERF_RECORD_FORK,
        READ = PERF_RECORD_READ,
        SAMPLE = PERF_RECORD_SAMPLE,
        MMAP2 = PERF_RECORD_MMAP2,
        AUX = PERF_RECORD_AUX,
        ITRACE_START = PERF_RECORD_ITRACE_START,
        SWITCH = PERF_RECORD_SWITCH,
        SWITCH_CPU_WIDE = PERF_RECORD_SWITCH_CPU_WIDE,
        NAMESPACES = PERF_RECORD_NAMESPACES,
        KSYMBOL = PERF_RECORD_KSYMBOL,
        BPF_EVENT = PERF_RECORD_BPF_EVENT,
        CGROUP = PERF_RECORD_CGROUP,
        TEXT_POKE = PERF_RECORD_TEXT_POKE,
    }

    /// `PERF_RECORD_CALLCHAIN_DEFERRED`
    pub const CALLCHAIN_DEFERRED: u32 = 22;
}

/// The `misc` field of a record's header.
pub mod misc {
    constants! { u16:
        MODE = PERF_RECORD_MISC_CPUMODE_MASK,
        KERNEL = PERF_RECORD_MISC_KERNEL,
        USER = PERF_RECORD_MISC_USER,
        GUEST_KERNEL = PERF_RECORD_MISC_GUEST_KERNEL,
        GUEST_USER = PERF_RECORD_MISC_GUEST_USER,
        MMAP_DATA = PERF_RECORD_MISC_MMAP_DATA,
        COMM_EXEC = PERF_RECORD_MISC_COMM_EXEC,
        SWITCH_OUT = PERF_RECORD_MISC_SWITCH_OUT,
        SWITCH_OUT_PREEMPT = PERF_RECORD_MISC_SWITCH_OUT_PREEMPT,
        MMAP_BUILD_ID = PERF_RECORD_MISC_MMAP_BUILD_ID,
        EXACT_IP = PERF_RECORD_MISC_EXACT_IP,
    }
}
