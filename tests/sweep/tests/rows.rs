//! The suite's rows, for nextest and `cargo test`.

use sweep as _;

fn main() -> std::process::ExitCode {
    harness::libtest::main(env!("CARGO_PKG_NAME"))
}
