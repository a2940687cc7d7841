//! Machines and cores that are `like` others, and so state only what sets them apart.

use anyhow::{Context, Result, bail, ensure};
use include_dir::Dir;
use toml::{Table, Value};

/// These lists grow, where any other field is replaced.
const ADDED: [&str; 2] = ["units", "modules"];
/// These say how one machine is used, and do not pass to those that are like it.
const NOT_PASSED_ON: [&str; 4] = ["default", "proves", "other_models", "tables"];

fn merge(fields: &mut Table, later: Table) {
    for (name, value) in later {
        match (fields.get_mut(&name), value) {
            (Some(Value::Array(list)), Value::Array(more)) if ADDED.contains(&name.as_str()) => {
                list.extend(more);
            }
            (_, value) => _ = fields.insert(name, value),
        }
    }
}

/// All the fields of a thing. It is the name of a file in `folder`, a list of such things, or a
/// table whose `like` is the thing that has the fields which it leaves out.
fn whole(thing: &Value, files: &Dir, folder: &str, depth: usize) -> Result<Table> {
    const MOST_DEPTH: usize = 32;
    ensure!(depth < MOST_DEPTH, "some files are each `like` the other");
    let mut fields = Table::new();
    match thing {
        Value::String(name) => {
            let path = format!("{folder}{name}.toml");
            let file = files.get_file(&path).with_context(|| format!("there is no {path}"))?;
            let own = toml::from_slice(file.contents()).map_err(anyhow::Error::from);
            let own = own.and_then(|own| whole(&Value::Table(own), files, folder, depth + 1));
            fields = own.context(path)?;
            fields.retain(|name, _| !NOT_PASSED_ON.contains(&name));
        }
        Value::Array(things) => {
            for thing in things {
                merge(&mut fields, whole(thing, files, folder, depth + 1)?);
            }
        }
        Value::Table(own) => {
            let mut own = own.clone();
            if let Some(like) = own.remove("like") {
                fields = whole(&like, files, folder, depth + 1)?;
            }
            merge(&mut fields, own);
        }
        _ => bail!("`like` takes a name, a list or a table"),
    }
    Ok(fields)
}

/// A machine with all its fields, and all those of each of its cores.
pub fn fill_in(machine: Table, files: &Dir) -> Result<Table> {
    let mut machine = whole(&Value::Table(machine), files, "", 0)?;
    for unit in machine.get_mut("units").and_then(Value::as_array_mut).into_iter().flatten() {
        for core in unit.get_mut("cores").and_then(Value::as_array_mut).into_iter().flatten() {
            *core = Value::Table(whole(core, files, "cores/", 0)?);
        }
    }
    Ok(machine)
}
