//! The product's layers: no two sibling modules use each other, and the rooms of `schema-cdc` keep their order.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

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
        .map(|name| cycles(&crate_source(name)));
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

fn crate_source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src")
}

#[test]
fn each_room_of_schema_cdc_uses_only_those_before_it() {
    let rooms = ["error", "remote", "sql", "capture", "sqlite", "protocol", "sink", "relay", "cli"];
    let rank = |module: &Name| module.first().map(|room| rooms.iter().position(|known| known == room));
    let mut modules = Modules::new();
    read(&crate_source("schema-cdc"), &[], &mut modules);
    modules.remove(&["main".to_owned()][..]);
    for (user, paths) in modules.iter().filter(|(user, _)| !user.is_empty()) {
        assert!(rank(user).flatten().is_some(), "{user:?} is in no room");
        for path in paths {
            let used = home(&modules, user, path);
            assert!(rank(&used) <= rank(user), "{user:?} uses {path:?}");
            let is_io = used.first().is_some_and(|room| !["protocol", "error"].contains(&&**room))
                || ["fs", "io", "net", "thread", "Instant", "now_ms"]
                    .iter()
                    .any(|word| path.iter().any(|it| it == word));
            assert!(user[0] != "protocol" || !is_io, "{user:?} is to be pure, and uses {path:?}");
        }
    }
}

/// The string literals in `tokens` that name a command-line option.
fn options_named(tokens: TokenStream) -> Vec<String> {
    let names_option = |text: &String| {
        text.match_indices("--")
            .any(|(at, _)| text[at + 2..].starts_with(|next: char| next.is_ascii_lowercase()))
    };
    let of_token = |token| match token {
        // Doc comments are literals in square brackets.
        TokenTree::Group(group) if group.stream().to_string().starts_with("doc =") => Vec::new(),
        TokenTree::Group(group) => options_named(group.stream()),
        TokenTree::Literal(text) => Vec::from_iter(Some(text.to_string()).filter(names_option)),
        _ => Vec::new(),
    };
    tokens.into_iter().flat_map(of_token).collect()
}

#[test]
fn only_the_command_line_names_its_options() {
    fn find(path: &Path) -> Vec<String> {
        if path.is_dir() {
            path.read_dir().unwrap().flat_map(|entry| find(&entry.unwrap().path())).collect()
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            options_named(fs::read_to_string(path).unwrap().parse().unwrap())
        } else {
            Vec::new()
        }
    }
    let source = crate_source("schema-cdc");
    let (mut elsewhere, in_cli) = (find(&source), find(&source.join("cli")));
    assert_ne!(in_cli, [""; 0]);
    elsewhere.retain(|text| !in_cli.contains(text));
    assert_eq!(elsewhere, [""; 0]);
}
