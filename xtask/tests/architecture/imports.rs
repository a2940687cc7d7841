//! Which files of a crate use which.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, UseTree, Visibility};
use walkdir::WalkDir;

/// The names in a path, such as `crate`, `guest` and `Setup`.
type Names = Vec<String>;

/// The paths that one file mentions.
#[derive(Default)]
struct Mentions {
    used: Vec<Names>,
    /// Passing a name on is no use of it.
    re_exported: Vec<Names>,
}

fn flatten(tree: &UseTree, prefix: Names, paths: &mut Vec<Names>) {
    let with = |name: &syn::Ident| [prefix.clone(), vec![name.to_string()]].concat();
    match tree {
        UseTree::Path(path) => flatten(&path.tree, with(&path.ident), paths),
        UseTree::Name(name) => paths.push(with(&name.ident)),
        UseTree::Rename(rename) => paths.push(with(&rename.ident)),
        UseTree::Glob(_) => paths.push(prefix),
        UseTree::Group(group) => {
            group.items.iter().for_each(|item| flatten(item, prefix.clone(), paths))
        }
    }
}

impl Visit<'_> for Mentions {
    fn visit_item_use(&mut self, item: &ItemUse) {
        let is_private = matches!(item.vis, Visibility::Inherited);
        flatten(
            &item.tree,
            vec![],
            if is_private { &mut self.used } else { &mut self.re_exported },
        );
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.used.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    /// Inline modules hold tests and constants.
    fn visit_item_mod(&mut self, _: &ItemMod) {}
}

/// The files of one crate, by the path of their module.
pub struct Graph(BTreeMap<Names, Mentions>);

impl Graph {
    pub fn of(source: &Path) -> Self {
        let mut modules = BTreeMap::new();
        let files = WalkDir::new(source).into_iter().map(|entry| entry.unwrap().into_path());
        for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "rs"))
        {
            let relative = file.strip_prefix(source).unwrap().with_extension("");
            let names = relative
                .iter()
                .map(|name| name.to_str().unwrap())
                .filter(|name| !["lib", "main", "mod"].contains(name));
            let mut mentions = Mentions::default();
            mentions
                .visit_file(&syn::parse_file(&std::fs::read_to_string(&file).unwrap()).unwrap());
            modules
                .insert(["crate"].into_iter().chain(names).map(String::from).collect(), mentions);
        }
        Self(modules)
    }

    /// The module that defines what `path` names in the module `from`. A name from another crate
    /// gives `from` itself.
    fn resolve(&self, from: &Names, path: &[String]) -> Names {
        let mut module = from.clone();
        for (index, name) in path.iter().enumerate() {
            let child = [module.clone(), vec![name.clone()]].concat();
            match name.as_str() {
                "crate" => module.truncate(1),
                "super" => drop(module.pop()),
                _ if self.0.contains_key(&child) => module = child,
                _ if index == 0 => break,
                _ => {
                    let passed_on =
                        self.0[&module].re_exported.iter().find(|path| path.last() == Some(name));
                    return passed_on.map_or(module.clone(), |path| self.resolve(&module, path));
                }
            }
        }
        module
    }

    fn cycle_from(&self, trail: &mut Vec<Names>, clean: &mut BTreeSet<Names>) -> bool {
        let module = trail.last().unwrap().clone();
        let used: BTreeSet<Names> =
            self.0[&module].used.iter().map(|path| self.resolve(&module, path)).collect();
        for next in used {
            if next == module || clean.contains(&next) {
                continue;
            }
            let closes_a_cycle = trail.contains(&next);
            trail.push(next);
            if closes_a_cycle || self.cycle_from(trail, clean) {
                return true;
            }
            trail.pop();
        }
        clean.insert(module);
        false
    }

    /// A chain of imports that ends in a cycle, if there is one.
    pub fn cycle(&self) -> Option<String> {
        let mut clean = BTreeSet::new();
        self.0.keys().find_map(|start| {
            let mut trail = vec![start.clone()];
            let has_cycle = self.cycle_from(&mut trail, &mut clean);
            has_cycle.then(|| {
                trail.iter().map(|names| names.join("::")).collect::<Vec<_>>().join(" -> ")
            })
        })
    }
}
