//! No two sibling modules of a product crate use each other, directly or through a third.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};

type Name = Vec<String>;
/// The paths that each module mentions.
type Modules = BTreeMap<Name, Vec<Name>>;

fn read(file: &Path, name: &[String], modules: &mut Modules) {
    let stem = file.file_stem().unwrap().to_string_lossy().into_owned();
    let name = if ["src", "lib", "mod"].contains(&&*stem) { name.to_vec() } else { [name, &[stem]].concat() };
    if file.is_dir() {
        file.read_dir().unwrap().for_each(|entry| read(&entry.unwrap().path(), &name, modules));
    } else if file.extension().is_some_and(|extension| extension == "rs") {
        let tokens = fs::read_to_string(file).unwrap().parse().unwrap();
        gather(tokens, &[], modules.entry(name).or_default());
    }
}

/// Adds each path in `tokens`, which are inside `prefix::{...}`.
fn gather(tokens: TokenStream, prefix: &[String], paths: &mut Vec<Name>) {
    let (mut path, mut colons) = (Name::new(), 0);
    for token in tokens {
        if matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':') {
            colons += 1;
            continue;
        }
        if std::mem::take(&mut colons) != 2 {
            paths.extend((path.len() > 1).then_some(path));
            path = prefix.to_vec();
        }
        match token {
            TokenTree::Ident(word) => path.push(word.to_string()),
            TokenTree::Group(group) => gather(group.stream(), &std::mem::take(&mut path), paths),
            _ => path.clear(),
        }
    }
    paths.extend((path.len() > 1).then_some(path));
}

/// The module that defines what `path` names in `module`, seen through re-exports.
fn home(modules: &Modules, module: &[String], path: &[String]) -> Name {
    let [first, rest @ ..] = path else { return module.to_vec() };
    let child = [module, &path[..1]].concat();
    match &**first {
        "crate" => home(modules, &[], rest),
        "self" => home(modules, module, rest),
        "super" => home(modules, &module[..module.len().saturating_sub(1)], rest),
        _ if modules.contains_key(&child) => home(modules, &child, rest),
        _ => {
            let is_child = |name: &[String]| modules.contains_key(&[module, name].concat());
            let is_ours =
                |used: &&Name| is_child(&used[..1]) || (used[0] == "crate" && !used[1..].starts_with(module));
            let exported = modules[module].iter().filter(is_ours).find(|used| used.last() == Some(first));
            exported.map_or_else(|| module.to_vec(), |used| home(modules, module, used))
        }
    }
}

/// The uses that are left once every module that is on no cycle has been taken away.
fn cycles(source: &Path) -> Vec<String> {
    let (mut modules, mut edges) = (Modules::new(), BTreeMap::new());
    read(source, &[], &mut modules);
    for (user, path) in modules.iter().flat_map(|(user, paths)| paths.iter().map(move |path| (user, path))) {
        let target = home(&modules, user, path);
        if let Some(fork) = user.iter().zip(&target).position(|(a, b)| a != b) {
            let siblings = (user[..=fork].join("::"), target[..=fork].join("::"));
            edges.entry(siblings).or_insert(format!("{} uses {}", user.join("::"), path.join("::")));
        }
    }
    while let Some(loose) = (edges.keys())
        .find(|(a, b)| edges.keys().all(|(_, to)| to != a) || edges.keys().all(|(from, _)| from != b))
    {
        edges.remove(&loose.clone());
    }
    edges.into_values().collect()
}

#[test]
fn the_product_has_no_module_cycle() {
    let found = ["schema-derive", "schema-core", "schema-rocks", "schema-cdc"]
        .map(|name| cycles(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src")));
    assert!(found.concat().is_empty(), "move what both need to a module below both: {found:#?}");
}

#[test]
fn a_cycle_is_found_through_a_re_export_and_a_child() -> std::io::Result<()> {
    let folder = tempfile::tempdir()?;
    let source = folder.path().join("src");
    fs::create_dir_all(source.join("b"))?;
    for (file, text) in [
        ("lib.rs", "mod a; mod b; mod c; pub use a::{A, Other};"),
        ("a.rs", "use super::{b::{self, B}, c};"),
        ("b/mod.rs", "mod inner; pub struct B;"),
        ("b/inner.rs", "fn make(_: crate::A) {}"),
        ("c.rs", "/// Unlike [`crate::A`].\nstruct C;"),
    ] {
        fs::write(source.join(file), text)?;
    }
    assert_eq!(cycles(&source), ["a uses super::b::self", "b::inner uses crate::A"]);
    Ok(())
}
