//! The kinds of Intel core in `fixtures/machines/cores`, which machines name.

use anyhow::{Context, Result, bail, ensure};
use include_dir::Dir;
use toml::{Table, Value};

/// A core with all its fields. It is a file's name, or a table whose `like` names the file that has
/// the fields which it leaves out.
pub fn whole(core: &Value, files: &Dir, depth: usize) -> Result<Table> {
    const MOST_DEPTH: usize = 16;
    ensure!(depth < MOST_DEPTH, "some cores are each `like` the other");
    match core {
        Value::String(name) => {
            let file = files.get_file(format!("cores/{name}.toml"));
            let file = file.with_context(|| format!("there is no core {name}"))?;
            let own = toml::from_slice(file.contents()).map_err(anyhow::Error::from);
            own.and_then(|own| whole(&Value::Table(own), files, depth + 1))
                .with_context(|| format!("the core {name}"))
        }
        Value::Table(own) => {
            let mut own = own.clone();
            let like = own.remove("like").map(|like| whole(&like, files, depth + 1));
            let mut fields = like.transpose()?.unwrap_or_default();
            fields.extend(own);
            Ok(fields)
        }
        _ => bail!("a core is a name or a table"),
    }
}

/// Fills in each core of a machine's units.
pub fn fill_in(machine: &mut Table, files: &Dir) -> Result<()> {
    for unit in machine.get_mut("units").and_then(Value::as_array_mut).into_iter().flatten() {
        for core in unit.get_mut("cores").and_then(Value::as_array_mut).into_iter().flatten() {
            *core = Value::Table(whole(core, files, 0)?);
        }
    }
    Ok(())
}
