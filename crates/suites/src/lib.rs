//! Every suite, and the catalogue that their rows name. `Cargo.toml` has the list.

use include_dir::{Dir, include_dir};

include!(concat!(env!("OUT_DIR"), "/suites.rs"));

static CATALOGUE: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../fixtures/fixes");

/// Makes the rows of every suite, and the catalogue, part of the program. Call it first.
pub fn link() {
    catalogue::embed(
        CATALOGUE.files().filter_map(|file| Some((file.path(), file.contents_utf8()?))),
    );
}
